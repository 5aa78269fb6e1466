"""The public functions that report on the driver, the GPUs and the available features."""
