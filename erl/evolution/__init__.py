"""From a config to the operators and the first population, for every kind of run."""
