"""Holding out rows without leaks, so that the test score is the one that the user's new rows will get."""
