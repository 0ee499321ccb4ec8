"""The operating system: processes, pipes and files. Nothing else forks or signals."""
