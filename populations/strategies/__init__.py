"""The built-in breeders."""
