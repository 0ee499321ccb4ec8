"""The other interpreter, for `new_process`."""
