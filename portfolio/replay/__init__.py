"""The shared store of steps, and the ways to draw from it."""
