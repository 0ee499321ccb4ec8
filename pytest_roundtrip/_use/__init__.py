"""Use an object: automatically, and with the test's own function."""
