"""Learning to predict, with a population that answers as an ensemble."""
