"""Real frameworks: their bookkeeping needs no `ignore`, and a planted fault is named."""

from functools import partial

import pytest
import torch
from support.simulations import failure
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from pytest_roundtrip import assert_resumes


def rows():
    inputs = torch.rand(16, 3, generator=torch.Generator().manual_seed(0))
    return TensorDataset(inputs, inputs.sum(1, keepdim=True))


def network(dropout):
    return nn.Sequential(nn.Linear(3, 8), nn.Dropout(dropout), nn.Linear(8, 1))


def with_lightning(folder, checkpoint, fault=None, devices=1):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network, self.batches = network(0.5 * (fault == "dropout")), 0

        def training_step(self, batch):
            self.batches += fault == "counter"
            self.log("loss", loss := nn.functional.mse_loss(self.network(batch[0]), batch[1]))
            return loss

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    lightning.seed_everything(0)
    trainer = lightning.Trainer(
        max_epochs=3,
        accelerator="cpu",
        devices=devices,
        logger=False,
        callbacks=[lightning.pytorch.callbacks.ModelCheckpoint(folder, save_top_k=-1)],
    )
    trainer.fit(Model(), DataLoader(rows(), 4), ckpt_path=checkpoint)
    return trainer


def with_accelerate(folder, checkpoint, fault=None):
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True), network(0.5)
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    model, optimizer, loader = accelerator.prepare(model, optimizer, DataLoader(rows(), 4))
    accelerator.register_for_checkpointing(scheduler)
    if checkpoint:
        accelerator.load_state(checkpoint)
        if fault == "rank 0's" and accelerator.process_index:
            saved = torch.load(checkpoint / "random_states_0.pkl", weights_only=False)
            torch.set_rng_state(saved["torch_manual_seed"])
    else:
        torch.manual_seed(accelerator.process_index)
    for epoch in range(scheduler.last_epoch, 3):
        for inputs, targets in loader:
            optimizer.zero_grad()
            accelerator.backward(nn.functional.mse_loss(model(inputs), targets))
            optimizer.step()
        scheduler.step()
        accelerator.save_state(folder / f"epoch-{epoch}")
    return accelerator, model, optimizer, loader


def with_transformers(folder, checkpoint, fault=None):
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=9, n_embd=4, n_layer=1, n_head=1))
    data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(9, (8, 5))]
    sizes = {"max_steps": 3, "save_steps": 1, "per_device_train_batch_size": 2}
    arguments = TrainingArguments(folder, use_cpu=True, save_only_model=bool(fault), **sizes)
    (trainer := Trainer(model, arguments, train_dataset=data)).train(checkpoint and str(checkpoint))
    return trainer


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "ranks", "fault", "words"),
    [
        (with_lightning, None, "dropout", "random state of torch"),
        (with_lightning, None, "counter", "12 became 8"),
        (partial(with_lightning, devices=2), 2, "dropout", "random state of torch"),
        (with_accelerate, 2, "rank 0's", "random state of torch differs on rank 1"),
        (with_transformers, None, "only the model", "in the optimizer"),
    ],
)
def test_a_framework(program, ranks, fault, words):
    assert_resumes(program, ranks=ranks)
    assert words in failure(program, fault, ranks=ranks).findings[0].message
