"""Finding, loading and checking the user's code."""
