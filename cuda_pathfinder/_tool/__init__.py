"""The command-line tool. The library and the integrations work without it."""
