"""Run a function in the workers of a real `DataLoader`, which seeds them in its own way."""

import multiprocessing
from collections.abc import Callable
from typing import Any, Final

from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

from ..._system.real import os

WORKERS: Final = 2


def is_dataset(obj: object) -> bool:
    return issubclass(type(obj), Dataset)


def in_each_worker(dataset: Any, work: Callable[[Any], object]) -> list[Any]:
    """Return what `work` gives for each worker's copy of the dataset, in the workers' order."""
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()

    def start(worker: int) -> None:
        answers.put((worker, work(get_worker_info().dataset)))
        os._exit(0)

    multiprocessing.current_process().daemon = False  # or it could start no process
    loader = DataLoader(
        dataset,
        batch_size=None,
        sampler=None if isinstance(dataset, IterableDataset) else [],
        num_workers=WORKERS,
        worker_init_fn=start,
        multiprocessing_context=context,
    )
    workers = iter(loader)
    by_worker = dict(answers.get() for _ in range(WORKERS))
    del workers
    return [by_worker[worker] for worker in range(WORKERS)]
