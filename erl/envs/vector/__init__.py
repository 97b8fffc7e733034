"""Gymnasium's vector environments. Each of their sub-environments is called a lane."""
