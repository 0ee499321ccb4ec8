"""Datasets that a real spawned worker can import."""

from multiprocessing.reduction import ForkingPickler

import torch
from torch.utils.data import Dataset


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


def first(dataset):
    return dataset[0]
