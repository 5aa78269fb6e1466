"""`doctor`'s examination. This process opens no CUDA library that a child has not survived."""
