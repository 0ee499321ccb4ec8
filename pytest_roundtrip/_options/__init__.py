"""Options: parse each value, then merge the places that give one."""
