"""Learners in plain torch, which read like their papers. The faster forms are tested against them."""
