"""Check a whole training run: run it without a break, and again from the moments on its way."""
