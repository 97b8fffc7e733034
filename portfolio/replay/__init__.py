"""The shared replay buffer, and the ways to sample from it."""
