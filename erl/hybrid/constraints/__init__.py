"""What `--constraint` changes in a run on an environment. A run without it imports none of this."""
