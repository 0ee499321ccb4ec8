"""Run these with `pytest examples -v`."""

from pathlib import Path

import pytest
import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(100, 16)
        self.encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.head = nn.Linear(16, 100, bias=False)
        self.head.weight = self.embed.weight  # must still be tied in every copy

    def forward(self, tokens):
        return self.head(self.encoder(self.embed(tokens)))


def test_model(roundtrip):
    """One test, eight serializers. Each copy must also give the same output, dropout and all."""
    tokens = torch.tensor([[1, 2, 3]])
    restored = roundtrip(Classifier(), use=lambda model: model(tokens))
    assert restored.head.weight is restored.embed.weight


@pytest.mark.roundtrip(protocols=[2, 5])
def test_jagged_tensor(roundtrip, roundtrip_device):
    """One test for each serializer and device."""
    rows = [torch.rand(2, 4), torch.rand(3, 4)]
    batch = torch.nested.nested_tensor(rows, layout=torch.jagged, device=roundtrip_device)
    roundtrip(batch, use=lambda tensor: tensor + tensor * 2)


def test_training_script(roundtrip):
    """The script is restarted from each moment. Add --in-place to the command to see it fail."""
    roundtrip.restarts("train.py {folder}", resume="--resume", cwd=Path(__file__).parent)


class Session:
    def __reduce__(self):
        raise TypeError("a Session can't be pickled; pickle its settings and open a new one")


def test_clean_refusal(roundtrip):
    roundtrip.unsupported(Session(), match="open a new one")


ABORTS = ("crash", "torch aborts the interpreter at protocols 0 and 1")


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.roundtrip(xfail={"pickle0": ABORTS, "pickle1": ABORTS})
def test_script_module(roundtrip):
    """A bare `pickle.dumps(module, 0)` would end the whole run here."""
    roundtrip.unsupported(torch.jit.script(nn.Linear(2, 2)), raises=RuntimeError)
