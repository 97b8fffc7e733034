"""Environments that are written in C: the header, the build, the Gymnasium form and the built-in tasks."""
