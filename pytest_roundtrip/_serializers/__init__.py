"""The ways to dump and load an object."""

PROTOCOLS = (0, 1, 2, 3, 4, 5)
