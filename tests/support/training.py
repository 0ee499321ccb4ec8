"""A torch loop whose checkpoint is whole, unless `fault` names what it loses."""

import copy
import random

import numpy as np
import torch
from torch import nn

STEPS = 5


class Lookahead(torch.optim.Optimizer):
    """It steps another optimizer inside its own step."""

    def __init__(self, inner):
        super().__init__([{"params": inner.param_groups[0]["params"]}], {})
        self.inner, self.param_groups, self.state = inner, inner.param_groups, inner.state

    def step(self, closure):
        return self.inner.step(closure)


def loop(folder, checkpoint, fault=None, device="cpu", wrap=lambda model: model):
    torch.manual_seed(0)
    data = torch.rand(2 * STEPS + 2, 4, 3).to(device)
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
    model, done = model.to(device), 0
    average = copy.deepcopy(model[0].weight.detach())
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (step + 1))
    generators = {
        "torch": (torch.get_rng_state, torch.set_rng_state),
        "numpy": (np.random.get_state, np.random.set_state),
        "Python": (random.getstate, random.setstate),
    }
    if device != "cpu":
        generators["torch"] = torch.cuda.get_rng_state, torch.cuda.set_rng_state
    if checkpoint:
        state = torch.load(checkpoint, weights_only=False)
        optimizer.step()  # with no gradients, as some libraries do to set it up
        if fault == "weights":
            del state["model"]["3.bias"]
        if fault == "buffer":
            del state["model"]["1.running_mean"]
        if fault == "optimizer":
            state["optimizer"]["state"][0]["exp_avg"].zero_()
        model.load_state_dict(state["model"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
        if fault != "scheduler":
            scheduler.load_state_dict(state["scheduler"])
        average = average if fault == "average" else state["average"]
        for name, (_, restore) in generators.items():
            if fault != name:
                restore(state[name])
        done = state["done"]
    called = wrap(model)
    for step in range(done, STEPS + (fault == "one more" and done > 0)):
        if step == 1 or (step > 1 and fault != "mode"):
            model[1].eval()

        def closure(step=step):
            optimizer.zero_grad()
            for half in (0, 1):  # two batches make one step
                batch = data[2 * (step - done * (fault == "position")) + half]
                noise = np.random.rand() + random.random()
                if fault == "nondeterminism":
                    noise += random.SystemRandom().random()
                (called(batch) - noise).square().mean().backward()

        Lookahead(optimizer).step(closure)
        scheduler.step()
        average.lerp_(model[0].weight.detach(), 0.5)
        state = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
        state = {name: part.state_dict() for name, part in state.items()}
        state |= {name: save() for name, (save, _) in generators.items()}
        torch.save(state | {"average": average, "done": step + 1}, folder / f"{step + 1}.pt")
        with torch.no_grad():  # an evaluation, which a resumed run leaves out
            model[0](data[-1])
    return {"optimizer": optimizer, "model": model, "scheduler": scheduler, "average": average}
