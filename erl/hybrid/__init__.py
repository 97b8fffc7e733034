"""Training on an environment: a population that evolves beside a portfolio of gradient learners."""
