"""Learning to generate samples like the data, with an evolutionary GAN."""
