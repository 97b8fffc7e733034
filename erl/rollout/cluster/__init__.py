"""Working on a Ray cluster: joining it, holding slots on it, and bringing the user's files to its nodes."""
