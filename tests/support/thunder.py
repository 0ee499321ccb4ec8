"""Import Thunder on a torch that no longer has named tensors."""

import warnings

import torch

_REMOVED = ("align_as", "align_to", "has_names", "refine_names", "rename")


def _stub(name):
    def method(*args, **kwargs):
        raise NotImplementedError(name)

    method.__name__ = name  # Thunder checks it
    return method


def import_thunder():
    missing = [name for name in _REMOVED if not hasattr(torch.Tensor, name)]
    for name in missing:
        setattr(torch.Tensor, name, _stub(name))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import thunder
    finally:
        for name in missing:
            delattr(torch.Tensor, name)
    return thunder
