"""Making breeders, operators and populations from a config. Every loop that evolves uses this."""
