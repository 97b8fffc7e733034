"""A run on the disk: starting it, stopping it and resuming it."""
