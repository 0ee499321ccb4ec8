"""CI records these on torch 2.3.1, and checks them on the torch of the other tests."""

import pytest
import torch
from torch import fx, nn

from pytest_roundtrip import RoundtripError

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("stored_by_a_release")]
MODULES = {
    "layers": lambda: nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.GELU()),
    "encoder": lambda: nn.TransformerEncoderLayer(4, 2, 8),
    "lstm": lambda: nn.LSTM(4, 2),
    "graph": lambda: fx.symbolic_trace(nn.Sequential(nn.Linear(4, 4), nn.ReLU())),
}


@pytest.mark.parametrize("name", MODULES)
def test_a_module_with_unseeded_weights(roundtrip, name):
    options = {"use": lambda module: module(torch.eye(4)), "rtol": 1e-4, "atol": 1e-6}
    roundtrip.stored(MODULES[name]().eval(), name, **options)


def test_a_jagged_tensor_loads_and_fails_in_use(roundtrip):
    tensor = torch.nested.nested_tensor([torch.rand(2, 4), torch.rand(3, 4)], layout=torch.jagged)
    if torch.__version__.startswith("2.3."):
        roundtrip.stored(tensor, "jagged", probe=False)
        return
    with pytest.raises(RoundtripError) as caught:
        roundtrip.stored(tensor, "jagged", use=lambda each: (each * 2).values())
    assert "use" in {finding.kind for finding in caught.value.report.findings}
