"""Saved policies, and the kinds of network behind them."""
