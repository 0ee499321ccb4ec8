"""Prove that a whole training run resumes: run it without a break, and from its checkpoints."""
