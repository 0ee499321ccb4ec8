"""The other interpreter, for `new_process` and `spawn`."""
