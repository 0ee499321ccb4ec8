"""Without inotify, the folder is seen at each optimizer step."""

from functools import partial

import pytest
import torch
from support import systems
from support.simulations import failure

from pytest_roundtrip import RoundtripError, assert_restarts, assert_resumes

pytestmark = pytest.mark.slow


def overwrites(folder, checkpoint, fault=None):
    torch.manual_seed(0)
    model, data, done = torch.nn.Linear(2, 1), torch.rand(3, 2), 0
    optimizer = torch.optim.Adam(model.parameters())
    if checkpoint:
        done, weights, moments = torch.load(checkpoint)
        model.load_state_dict(weights)
        if done != fault:
            optimizer.load_state_dict(moments)
    for step in range(done, 3):
        optimizer.zero_grad()
        model(data[step]).square().sum().backward()
        optimizer.step()
        torch.save((step + 1, model.state_dict(), optimizer.state_dict()), folder / "last.pt")


def test_an_overwritten_checkpoint_resumes(monkeypatch):
    systems.as_windows(monkeypatch)  # where each run imports torch
    assert_resumes(overwrites)


def test_a_loss_in_its_second_save_is_found(monkeypatch):
    systems.without_inotify(monkeypatch)
    assert "doesn't resume from last.pt (save 2)" in str(failure(overwrites, 2))
    with pytest.raises(RoundtripError, match="only the moments at optimizer steps"):
        assert_restarts(partial(overwrites, fault=2), checkpoints="last.pt")
