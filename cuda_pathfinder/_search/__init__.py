"""Facts: which copies the machine has, and what each is. Nothing here loads or chooses."""
