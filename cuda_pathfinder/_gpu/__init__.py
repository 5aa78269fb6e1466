"""Asks the driver about itself and the GPUs, and works out which CUDA releases suit them."""
