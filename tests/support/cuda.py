"""Marks for the tests that need a GPU, or its simulation."""

import os

import pytest
import torch

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def not_simulated(what):
    return pytest.mark.skipif("CUDA_IS_SIMULATED" in os.environ, reason=f"needs {what}")
