"""Small objects from real libraries. As a script, it times two `new_process` checks of one."""

import time
from typing import Any

import peft
import torch
import torchmetrics
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from tensordict import TensorDict
from torch import fx, nn
from transformers import LlamaConfig, LlamaForCausalLM

from pytest_roundtrip import assert_roundtrip


def llama() -> Any:
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=64, num_hidden_layers=2, **sizes)).eval()


def predict(model: Any) -> Any:
    return model(torch.tensor([[1, 2, 3]])).logits


def metric() -> Any:
    accuracy = torchmetrics.Accuracy(task="multiclass", num_classes=3)
    accuracy.update(torch.tensor([0, 1, 2]), torch.tensor([0, 1, 1]))
    return accuracy


def layers() -> Any:
    return nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8))


OBJECTS = {
    "a two-layer Llama with hidden size 16": llama,
    "the same with LoRA": lambda: peft.get_peft_model(llama(), peft.LoraConfig(r=2)),
    "a torchmetrics metric": metric,
    "a TensorDict": lambda: TensorDict({"x": torch.rand(4, 3), "y": {"z": torch.rand(4)}}, [4]),
    "an fx graph": lambda: fx.symbolic_trace(layers()),
    "a compiled module": lambda: torch.compile(layers(), backend="eager"),
    "a fitted forest of 10 trees": lambda: RandomForestClassifier(10, random_state=0).fit(
        *load_iris(return_X_y=True)
    ),
}

if __name__ == "__main__":
    model = llama()
    for _ in range(2):
        start = time.perf_counter()
        assert_roundtrip(model, new_process=True)
        print(time.perf_counter() - start)
