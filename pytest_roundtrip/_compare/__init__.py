"""Find the differences between two snapshots."""
