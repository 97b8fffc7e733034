"""Playing jobs in the lanes of a batched simulator."""
