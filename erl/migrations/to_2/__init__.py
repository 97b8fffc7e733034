"""From format 1, which version 0.1.0 wrote, to format 2."""
