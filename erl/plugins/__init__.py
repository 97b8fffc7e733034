"""The user's code: finding and loading it, deciding whether it may run, and saving its state."""
