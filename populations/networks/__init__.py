"""The functions that a genome can describe, and acting with them."""
