"""Kills of programs that write through torch, which Python's audit hooks don't see."""

import os
import sys
from functools import partial
from unittest import mock

import pytest
import torch
from support.cuda import needs_cuda, not_simulated
from support.savers import failure
from torch import nn

from pytest_roundtrip import assert_restarts
from pytest_roundtrip._training import launch

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


def train(folder, fault=None, device="cpu", around=lambda model: None):
    torch.manual_seed(0)
    model, data, done = nn.Linear(2, 1).to(device), torch.rand(3, 2).to(device), 0
    optimizer, last = torch.optim.Adam(model.parameters()), folder / "last.pt"
    if last.exists():
        done, weights, moments = torch.load(last)
        model.load_state_dict(weights)
        if fault != "optimizer":
            optimizer.load_state_dict(moments)
    for step in range(done, 3):
        around(model)
        optimizer.zero_grad()
        model(data[step]).square().sum().backward()
        optimizer.step()
        name = last if fault == "in place" else folder / "new.pt"
        torch.save((step + 1, model.state_dict(), optimizer.state_dict()), name)
        os.replace(name, last)


@on_linux
def test_a_native_write_in_place_is_found():
    assert_restarts(train)
    report = failure(partial(train, fault="in place"))
    assert [(f.serializer, f.kind, f.path) for f in report.findings] == [
        ("mid_save", "load", "last.pt")
    ]
    assert "killed after step 1, while writing last.pt, with 0 of" in report.findings[0].message


@pytest.mark.parametrize("exact", [True, False])
def test_a_loss_between_saves_is_named_by_its_cause(exact):
    first = failure(partial(train, fault="optimizer"), exact=exact).findings[0]
    assert (first.serializer, "optimizer" in first.message) == ("restart", True)


def test_without_inotify_the_moments_at_steps_are_tried(monkeypatch):
    monkeypatch.setattr(launch, "FolderEvents", mock.Mock(side_effect=OSError))
    assert_restarts(partial(train, fault="in place"))
    report = failure(partial(train, fault="optimizer"))
    assert {each.serializer for each in report.findings} == {"restart"}
    assert "only the moments at optimizer steps were tried" in str(report)


def traces(model):
    example = torch.ones(2, 2)
    torch.func.functionalize(lambda rows: model(rows[1:]))(example)
    torch.vmap(model)(example)
    torch.jit.is_tracing() or torch.fx.symbolic_trace(nn.Sequential(model))


def test_watching_sees_nothing_under_tracing():
    assert_restarts(partial(train, around=traces))


@on_linux
@pytest.mark.cuda
@needs_cuda
def test_on_cuda_after_the_test_has_used_it():
    torch.ones(1, device="cuda").sum()
    assert_restarts(partial(train, device="cuda"))
    assert failure(partial(train, device="cuda", fault="in place")).findings[0].kind == "load"


def recurrent(folder, renews):
    torch.manual_seed(0)
    model, done = nn.LSTM(2, 4, 2, dropout=0.5).cuda(), 0
    optimizer, last = torch.optim.SGD(model.parameters(), 0.1), folder / "last.pt"
    if last.exists():
        done, weights, random = torch.load(last)
        model.load_state_dict(weights)
        torch.cuda.set_rng_state(random)
    for step in range(done, 3):
        optimizer.zero_grad()
        model(torch.ones(8, 2, device="cuda"))[0].sum().backward()
        optimizer.step()
        torch.save((step + 1, model.state_dict(), torch.cuda.get_rng_state()), folder / "new.pt")
        os.replace(folder / "new.pt", last)
        if renews:
            torch.cuda.set_rng_state(torch.cuda.get_rng_state())


@on_linux
@pytest.mark.cuda
@needs_cuda
@not_simulated("cuDNN")
def test_the_dropout_state_in_cudnn_is_lost_unless_it_is_renewed_at_each_save():
    assert_restarts(partial(recurrent, renews=True))
    first = failure(partial(recurrent, renews=False)).findings[0]
    assert (first.serializer, first.kind) == ("restart", "mismatch")
