"""Evolving plain vectors on a function: the loop, the built-in problems, and ask and tell."""
