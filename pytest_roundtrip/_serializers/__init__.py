"""The ways to dump and load an object."""
