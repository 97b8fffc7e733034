"""The compiled kernel: its C source, its build and the learner that calls it."""
