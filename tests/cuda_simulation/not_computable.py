"""A pytest plugin that skips the conformance objects which the simulation can't compute."""

from fnmatch import fnmatchcase

import pytest

# Patterns of objects, by reason.
NOT_COMPUTABLE = {
    "its fused kernel has no CPU twin": "nn.GRU nn.GRUCell nn.RMSNorm",
    "adding sparse tensors is a CUDA kernel with no CPU twin": "optim.SparseAdam",
    "quantizing is a CUDA kernel with no CPU twin": "tensor.q* module.fake_quantize",
}


def pytest_collection_modifyitems(items):
    for item in items:
        name = getattr(getattr(item, "callspec", None), "params", {}).get("name", "")
        for reason, patterns in NOT_COMPUTABLE.items():
            if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
                item.add_marker(pytest.mark.skip(reason=f"not in the simulation: {reason}"))
