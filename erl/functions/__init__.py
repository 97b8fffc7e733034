"""Evolving plain vectors on a function."""
