"""Learning to predict, with a population that predicts as an ensemble."""
