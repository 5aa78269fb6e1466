"""Guesses that stand in where doctor cannot see what the loader did.

Nothing else in doctor reads a package's Python source or interprets its error messages.
"""
