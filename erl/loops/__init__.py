"""The generation loop, with its record, its log rows and its split of the compute."""
