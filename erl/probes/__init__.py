"""All that examines an environment before and during a run, and the findings of `erl check`."""
