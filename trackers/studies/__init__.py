"""A study's statistics, tables and report."""
