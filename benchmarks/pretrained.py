"""A pretrained model with `use`. As a script, it runs the check or the bare loop once."""

import pickle
import sys
from functools import partial
from typing import Any

import cloudpickle
import dill
import torch
from transformers import AutoModel

from pytest_roundtrip import assert_roundtrip

DUMPS = [*(partial(pickle.dumps, protocol=p) for p in range(6)), dill.dumps, cloudpickle.dumps]


def load() -> Any:
    return AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()


def embed_with_a_graph(model: Any) -> Any:
    return model(torch.tensor([[101, 7592, 2088, 102]])).last_hidden_state


def embed(model: Any) -> Any:
    with torch.no_grad():
        return embed_with_a_graph(model)


def check(model: Any, use: Any = embed) -> None:
    assert_roundtrip(model, use=use)


def bare(model: Any, use: Any = embed) -> None:
    for dumps in DUMPS:
        use((dill.loads if dumps is dill.dumps else pickle.loads)(dumps(model)))


if __name__ == "__main__":
    {"check": check, "bare": bare}[sys.argv[1]](load())
