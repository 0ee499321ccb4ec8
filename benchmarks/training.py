"""Training programs. As a script, it runs the sharded one under torchrun."""

import statistics
import sys
import time
from pathlib import Path
from typing import Any

import torch
from torch import nn


def lightning_program(folder: Path, checkpoint: Path | None) -> Any:
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.net = nn.Linear(4, 1)

        def training_step(self, batch: Any) -> Any:
            return self.net(batch).square().mean()

        def configure_optimizers(self) -> Any:
            return torch.optim.Adam(self.parameters())

    torch.manual_seed(0)
    loader = torch.utils.data.DataLoader(torch.rand(8, 4), batch_size=4)
    saves = lightning.pytorch.callbacks.ModelCheckpoint(folder, save_top_k=-1)
    trainer = lightning.Trainer(max_epochs=3, accelerator="cpu", logger=False, callbacks=[saves])
    trainer.fit(Model(), loader, ckpt_path=checkpoint)
    return trainer


def sharded_program(folder: Path, checkpoint: Path | None) -> Any:
    import torch.distributed as dist
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import init_device_mesh

    dist.init_process_group("gloo")
    rank, ranks, done = dist.get_rank(), dist.get_world_size(), 0
    torch.manual_seed(0)
    data = torch.rand(4, 8, 4)
    model = fully_shard(nn.Linear(4, 5), mesh=init_device_mesh("cpu", (ranks,)))
    optimizer = torch.optim.AdamW(model.parameters())
    if checkpoint:
        weights, moments = get_state_dict(model, optimizer)
        dcp.load({"weights": weights, "moments": moments}, checkpoint_id=checkpoint)
        set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=moments)
        done = int(checkpoint.name)
    for step in range(done, 4):
        optimizer.zero_grad()
        model(data[step].chunk(ranks)[rank]).square().mean().backward()
        optimizer.step()
        weights, moments = get_state_dict(model, optimizer)
        dcp.save({"weights": weights, "moments": moments}, checkpoint_id=folder / str(step + 1))
    dist.destroy_process_group()
    return model, optimizer


def seconds_per_step() -> float:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model, data = nn.Transformer(64, 4, 2, 2, 128, batch_first=True), torch.rand(8, 32, 64)
    optimizer, times = torch.optim.AdamW(model.parameters()), []
    for _ in range(40):
        start = time.perf_counter()
        optimizer.zero_grad()
        model(data, data).square().mean().backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def timed_program(folder: Path, checkpoint: Path | None, output: Path, setup: Any) -> int:
    """Only the first run trains, so that no other run takes its core."""
    if not checkpoint:
        setup()
        output.write_text(str(seconds_per_step()))
    (folder / "1").touch(), (folder / "2").touch()
    return 0


def stop_watching() -> None:
    from torch.nn.modules import module
    from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

    module._global_forward_pre_hooks.clear()
    module._global_forward_hooks.clear()
    _global_optimizer_pre_hooks.clear()
    _global_optimizer_post_hooks.clear()


if __name__ == "__main__":
    sharded_program(Path(sys.argv[1]), None)
