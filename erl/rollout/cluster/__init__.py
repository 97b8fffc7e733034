"""Working on a Ray cluster: joining it, running actors on it, and copying the user's files to its nodes."""
