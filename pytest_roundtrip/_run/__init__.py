"""One check: the pipeline, and the executors that decide which process runs it."""
