"""Lock files: which packages they pin, and the environment that those would make."""
