"""Learners with hand-written passes, several to a stack."""
