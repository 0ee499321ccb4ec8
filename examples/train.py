"""A training script that saves safely: `python train.py FOLDER [--resume]`."""

import argparse
import os
from pathlib import Path

import torch

parser = argparse.ArgumentParser()
parser.add_argument("folder", type=Path)
parser.add_argument("--resume", action="store_true")
parser.add_argument("--in-place", action="store_true", help="overwrite the only checkpoint")
args = parser.parse_args()

torch.manual_seed(0)
model, data, done = torch.nn.Linear(4, 1), torch.rand(2, 8, 4), 0
optimizer, last = torch.optim.Adam(model.parameters()), args.folder / "last.pt"
if args.resume:
    done, weights, moments = torch.load(last)
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)
for epoch in range(done, 3):
    for batch in data:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    path = last if args.in_place else last.with_suffix(".tmp")
    torch.save((epoch + 1, model.state_dict(), optimizer.state_dict()), path)
    os.replace(path, last)
