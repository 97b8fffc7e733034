"""Every algorithm in plain torch, and what runs one as a learner. Importing any file here imports torch."""
