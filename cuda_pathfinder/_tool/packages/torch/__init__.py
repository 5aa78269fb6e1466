"""What can be read from the packages that are built against torch."""
