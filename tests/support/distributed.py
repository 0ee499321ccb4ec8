"""Programs for several ranks. `fault` names what goes wrong."""

import os
import time

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

STEPS = 3


def network(width=5):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, width), nn.Tanh(), nn.Linear(width, 3))


def share_of_batch(step, part, parts):
    return torch.rand(12, 3, generator=torch.Generator().manual_seed(step)).chunk(parts)[part]


def take_step(model, optimizer, batch):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()


def replicated(folder, checkpoint, fault=None, zero=False):
    dist.init_process_group("gloo")
    rank, done, seen = dist.get_rank(), 0, 0.0
    model = nn.parallel.DistributedDataParallel(network())
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    if zero:
        from torch.distributed.optim import ZeroRedundancyOptimizer  # it warns

        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.01)
    if checkpoint:
        state = torch.load(checkpoint)
        model.load_state_dict(state["model"])
        if fault != "optimizer" or rank == 0:
            optimizer.load_state_dict(state["optimizer"])
        done, seen = state["done"], state["seen"][0 if fault == "rank 0's" or zero else rank]
    for step in range(done, STEPS):
        take_step(model, optimizer, batch := share_of_batch(step, rank, dist.get_world_size()))
        seen += 0 if zero else batch.sum().item()
        dist.all_gather_object(all_seen := [None] * dist.get_world_size(), seen)
        if zero:
            optimizer.consolidate_state_dict()
        if rank == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state | {"done": step + 1, "seen": all_seen}, folder / f"{step + 1}.pt")
    dist.destroy_process_group()
    return {"model": model, "optimizer": optimizer, "seen": seen}


def sharded(folder, checkpoint, fault=None, tensor_parallel=1, save=dcp.save, device="cpu"):
    """FSDP2 with shards of uneven size, over tensor parallelism if that is more than 1."""
    dist.init_process_group("gloo" if device == "cpu" else "nccl")
    shape = dist.get_world_size() // tensor_parallel, tensor_parallel
    mesh, done = init_device_mesh(device, shape, mesh_dim_names=("dp", "tp")), 0
    model = network(5 if tensor_parallel == 1 else 8)
    if tensor_parallel > 1:
        parallelize_module(model, mesh["tp"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    if shape[0] > 1 or tensor_parallel == 1:
        fully_shard(model, mesh=mesh["dp"])
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    if checkpoint:
        weights, moments = get_state_dict(model, optimizer)
        dcp.load({"weights": weights, "moments": moments}, checkpoint_id=checkpoint)
        if fault == "last shard" and dist.get_rank() == dist.get_world_size() - 1:
            moments["state"]["0.weight"]["exp_avg"].to_local().zero_()
        set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=moments)
        done = int(checkpoint.name)
    for step in range(done, STEPS):
        take_step(model, optimizer, share_of_batch(step, mesh["dp"].get_local_rank(), shape[0]))
        weights, moments = get_state_dict(model, optimizer)
        save({"weights": weights, "moments": moments}, checkpoint_id=folder / str(step + 1))
    dist.destroy_process_group()
    return {"model": model, "optimizer": optimizer}


def save_in_the_background(state, checkpoint_id):
    dcp.async_save(state, checkpoint_id=checkpoint_id).result()


def failing(folder, checkpoint, fault):
    """The last rank fails after a resume, while the others wait for it."""
    dist.init_process_group("gloo")
    try:
        if checkpoint and dist.get_rank() == dist.get_world_size() - 1:
            {"raises": lambda: 1 / 0, "dies": os.abort, "hangs": lambda: time.sleep(3600)}[fault]()
        dist.barrier()
    finally:
        dist.destroy_process_group()
        time.sleep(0.3 * (fault == "raises" and os.environ["RANK"] != "0"))
    (folder / "1").touch(), (folder / "2").touch()
    return 1
