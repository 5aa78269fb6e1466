"""Public functions on top of a finder: features, the driver's facts, and a program's needs."""
