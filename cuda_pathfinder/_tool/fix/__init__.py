"""Fixes: what they are, whether they are safe, and how an installer carries them out."""
