"""Playing episodes. A job describes one episode, and a runner plays jobs: here, in workers or on Ray."""
