"""Reports on a whole run: one file for each format."""
