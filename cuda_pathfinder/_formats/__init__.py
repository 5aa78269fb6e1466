"""File formats: bytes in, facts out. Each reader takes headers only, and trusts no count."""
