"""The work of `doctor`. This process opens no CUDA library that a child has not survived."""
