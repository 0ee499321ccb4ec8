"""Training programs. As a script, it runs the sharded one under torchrun."""

import json
import shutil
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


def timed_program(folder: Path, checkpoint: Path | None, output: Path) -> float:
    """Only the first run trains. Its steps are watched, and each is a moment of its own."""
    if not checkpoint:
        (folder / "1").write_text("1")
        output.write_text(str(seconds_per_step()))
    (folder / "2").write_text("2")
    return 0.5


def transformers_program(folder: Path) -> None:
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed
    from transformers.trainer_utils import get_last_checkpoint

    for checkpoint in folder.glob("checkpoint-*"):
        try:
            json.loads((checkpoint / "trainer_state.json").read_text())
        except (OSError, ValueError):
            shutil.rmtree(checkpoint)
    set_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=16, n_embd=8, n_layer=1, n_head=1))
    rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(16, (16, 8))]
    arguments = TrainingArguments(folder, num_train_epochs=2, save_strategy="epoch", use_cpu=True)
    Trainer(model, arguments, train_dataset=rows).train(get_last_checkpoint(folder))


def loses_a_buffer(folder: Path, checkpoint: Path | None, size: int) -> list[Any]:
    buffer = []
    for step in range(int(checkpoint.name) if checkpoint else 0, 4):
        buffer += [(step, item / 2) for item in range(size // 4)]
        (folder / str(step + 1)).write_text("saved")
    return buffer


def saves_often(folder: Path, checkpoint: Path | None, size: int) -> float:
    for step in range(int(checkpoint.name) if checkpoint else 0, size):
        (folder / str(step + 1)).write_text("saved")
    return 0.5


if __name__ == "__main__":
    sharded_program(Path(sys.argv[1]), None)
