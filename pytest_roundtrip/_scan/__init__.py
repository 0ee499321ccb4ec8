"""Check the objects that a library's own test suite builds."""
