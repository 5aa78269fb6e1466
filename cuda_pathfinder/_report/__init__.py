"""Words: traces, errors, warnings and fixes, made last and never read back."""
