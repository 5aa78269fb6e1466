"""The GPUs and the driver, real or described by the user, and why a driver does not start."""
