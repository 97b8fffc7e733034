"""Playing whole episodes in C, policy included, for the environments that are written in C."""
