"""What is known about each library. `_libraries` loads these on demand."""
