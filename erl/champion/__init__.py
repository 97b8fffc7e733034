"""Choosing the best policy so far, and scoring it without bias."""
