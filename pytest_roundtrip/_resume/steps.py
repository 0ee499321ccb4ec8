"""What was seen at each optimizer step. It is kept in a file, so that memory doesn't grow."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._system import files
from .._system.real import os, pickle


class Digest(NamedTuple):
    """Stands for a tensor's values. The sums are there only where a tolerance applies."""

    hash: int
    total: float = 0.0
    magnitude: float = 0.0  # the sum of the absolute values
    size: float = 0
    is_shard: bool = False  # the sums over all ranks are then those of the whole


class StepRecord(NamedTuple):
    names: list[str]  # of the parameters
    weights_before: list[Digest]
    weights_after: list[Digest]
    frozen: dict[str, Digest]  # the parameters that the models use and don't train
    # By the number of a parameter, or None for a setting of a group, and the entry's name.
    optimizer: dict[tuple[int | None, str], Any]
    rates: list[float]
    batch: list[int]  # the hashes of the models' inputs
    modes: dict[str, bool]  # of the modules that were called
    random_before: dict[str, int]  # by whose it is, as the first model was called
    random_after: dict[str, int]


def append(path: str, record: StepRecord) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0))
    try:
        files.write_all(descriptor, pickle.dumps(record))
    finally:
        os.close(descriptor)


def read(path: str) -> Iterator[StepRecord]:
    """Yield the steps, without those that only set an optimizer up."""
    file = io.BytesIO(data := files.read(path) if os.path.exists(path) else b"")
    while file.tell() < len(data):
        step: StepRecord = pickle.load(file)
        if step.batch or step.modes or step.weights_before != step.weights_after:
            yield step
