"""What is known of torch."""

# Before any adapter, since what waits for torch's import may need that very adapter whole.
import torch  # noqa: F401
