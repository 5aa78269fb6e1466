"""What the driver, the libraries and the bindings can do."""
