"""Import Thunder on a torch that is newer than it."""

import warnings

import pytest
import torch

_REMOVED = ("align_as", "align_to", "has_names", "refine_names", "rename")
# Thunder recognises a custom autograd function by the Python code of `apply`, native from 2.14.
TRACES_AUTOGRAD_FUNCTIONS = hasattr(torch.autograd.Function.apply, "__func__")


def _stub(name):
    def method(*args, **kwargs):
        raise NotImplementedError(name)

    method.__name__ = name  # Thunder checks it
    return method


def import_thunder():
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in _REMOVED:
            if not hasattr(torch.Tensor, name):
                patch.setattr(torch.Tensor, name, _stub(name), raising=False)
        if not TRACES_AUTOGRAD_FUNCTIONS:
            patch.setattr(torch.autograd.Function, "apply", classmethod(_stub("apply")))
        import thunder
    return thunder
