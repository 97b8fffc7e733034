"""Settings as people type them, and as runs store them."""
