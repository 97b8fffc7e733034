"""Probes: short trials that find out how an environment behaves, for a run and for `erl check`."""
