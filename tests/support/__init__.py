"""What the tests build their machines from."""
