"""Functions to maximise, in place of an environment."""
