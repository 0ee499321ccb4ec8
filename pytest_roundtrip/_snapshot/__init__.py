"""Record an object graph as plain data, without running its code."""
