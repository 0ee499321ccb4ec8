"""Find the part of an object that makes a dump or a load fail."""
