"""A model's weights, and the gradients that a use gives them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from ..._snapshot.parts import ITEMS, Label, Record


def has_weights(obj: object) -> bool:
    if isinstance(obj, Mapping):
        return any(torch.is_tensor(each) or has_weights(each) for each in obj.values())
    return isinstance(obj, torch.nn.Module | torch.export.ExportedProgram)


def weights(obj: Any) -> object:
    """Its parameters and buffers, by their values alone."""
    if isinstance(obj, Mapping):
        held = ((k, v) for k, v in obj.items() if torch.is_tensor(v) or has_weights(v))
        return {key: weights(value) for key, value in sorted(held, key=lambda pair: str(pair[0]))}
    if torch.is_tensor(obj):
        return obj.detach()
    if isinstance(obj, torch.nn.Module):
        named = [*obj.named_parameters(remove_duplicate=False)]
        named += obj.named_buffers(remove_duplicate=False)
    elif has_weights(obj):
        named = [*obj.named_parameters(), *obj.named_buffers()]
    else:
        return Record("weights", {ITEMS: None})
    return Record("weights", {Label(_spelt(name)): tensor.detach() for name, tensor in named})


def _spelt(name: str) -> str:
    first, *rest = name.split(".")
    return first + "".join(f"[{step}]" if step.isdigit() else f".{step}" for step in rest)


def is_trainable(obj: Any) -> bool:
    is_plain = type(obj) is torch.nn.Parameter or type(obj) is torch.Tensor
    return bool(is_plain and obj.requires_grad and obj.is_leaf)


@contextmanager
def gradients_of(tensors: dict[int, Any]) -> Iterator[dict[int, Any]]:
    """Sums, on the host, what reaches each tensor. `.grad` would mix in those from before."""
    added: dict[int, Any] = {}

    def add(key: int, gradient: Any) -> None:
        if gradient is not None and gradient.device.type != "meta":
            gradient = gradient.detach().to("cpu", copy=True)
            added[key] = added[key] + gradient if key in added else gradient

    with ExitStack() as stack:
        for key, tensor in tensors.items():
            hook: Callable[[Any], None] = partial(add, key)
            # Or torch warns if the use pickles the tensor.
            hook.__torch_unserializable__ = True  # type: ignore[attr-defined]
            stack.callback(tensor.register_hook(hook).remove)
        yield added
