"""Sets an environment's files aside and puts them back, with no installer, index or cache.

This package imports only the standard library. A copy of it lies beside the saved files, so any
Python can undo a fix, even when the environment is too broken to start ours.
"""
