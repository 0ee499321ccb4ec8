"""What was seen at each optimizer step. It is kept in a file, so that memory doesn't grow."""

import io
from collections.abc import Iterator
from contextlib import suppress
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
    rates: list[float | None]  # None in a group that has no such setting
    batch: list[int]  # the hashes of the models' inputs
    modes: dict[str, bool]  # of the modules that were called
    random_before: dict[str, int]  # by whose it is, as the first model was called
    random_after: dict[str, int]
    is_untouched: bool  # no earlier step of the run has had any of these parameters

    @property
    def is_real(self) -> bool:
        """Whether it does more than set an optimizer up."""
        return bool(self.batch or self.modes or self.weights_before != self.weights_after)

    @property
    def is_work(self) -> bool:
        return any(rate is None or rate > 0 for rate in self.rates)


def append(path: str, record: StepRecord) -> None:
    files.write_unsynced(path, pickle.dumps(record), "a")


def read(path: str) -> Iterator[StepRecord]:
    file = io.BytesIO(data := files.read(path) if os.path.exists(path) else b"")
    with suppress(EOFError, pickle.UnpicklingError):  # a run that failed may have been cut short
        while file.tell() < len(data):
            yield pickle.load(file)
