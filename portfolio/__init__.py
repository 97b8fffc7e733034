"""Replay, stacked learners and the allocator. Nothing here is public."""
