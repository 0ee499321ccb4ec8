"""Stored pickles: record them once, and check them against every later release."""
