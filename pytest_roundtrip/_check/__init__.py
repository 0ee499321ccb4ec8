"""One check: dump, load, compare, use, and judge."""
