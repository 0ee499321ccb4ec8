"""Datasets that a real spawned worker can import."""

from multiprocessing.reduction import ForkingPickler

import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info


class Rows(Dataset):
    def __init__(self, **fields):
        vars(self).update(fields, rows=torch.arange(4.0))

    def __len__(self):
        return 1

    def __getitem__(self, index):
        if hasattr(self, "count"):
            self.count.value += 1
            return self.count.value
        return self.rows.add_(1)[index].item()


class ForWorkers(Rows):
    pass


ForkingPickler.register(ForWorkers, lambda _: (ForWorkers, ()))


class Sharded(Rows):
    def __getitem__(self, index):
        return info.worker_id if (info := get_worker_info()) else index  # the attribute is `id`


class OnlyForTheFirstWorker(IterableDataset):
    def __iter__(self):
        return iter([] if (info := get_worker_info()) and info.id else [1])


class Noisy(Dataset):
    def __init__(self, generator):
        self.generator = generator

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return self.generator.random()


class Reseeded(Noisy):
    def __getitem__(self, index):
        if info := get_worker_info():
            self.generator.seed(info.seed)
        return self.generator.random()


def first(dataset):
    return dataset[0]
