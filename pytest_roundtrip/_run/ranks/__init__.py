"""Check an object inside a rank of a distributed program, in step with the other ranks."""
