"""Puts traces, errors and warnings into words. No decision depends on these words."""
