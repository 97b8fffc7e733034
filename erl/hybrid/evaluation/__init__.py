"""Choosing the champion on validation episodes, and reporting it on separate test episodes."""
