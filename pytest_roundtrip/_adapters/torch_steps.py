"""Watch each optimizer step of a run through torch's global hooks. Watching never raises."""

import inspect
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Final
from weakref import WeakKeyDictionary

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from xxhash import xxh3_64_intdigest

from .._system.real import os
from .torch_resuming import attributes_split_by_rank
from .torch_values import host_bytes

_DEEPEST: Final = 4  # of the containers in a model's arguments or an optimizer's state
_PLAIN: Final = (int, float, bool, str, type(None))
_has_kwargs: Final = "with_kwargs" in inspect.signature(register_module_forward_hook).parameters


class StepWatch:
    """Calls `on_step` with the fields of a step's record, as each step ends."""

    def __init__(
        self,
        on_step: Callable[..., object],
        digest: Callable[..., Any],
        random_states: Callable[[], dict[str, int]],
        needs_sums: bool,
    ) -> None:
        self.on_step, self.make_digest = on_step, digest
        self.random_states, self.needs_sums = random_states, needs_sums
        self.thread = threading.get_ident()
        self.names: WeakKeyDictionary[Any, dict[int, str]] = WeakKeyDictionary()  # by model
        self.model_names: dict[int, str] = {}  # of the modules in the model that is being called
        self.numbers: dict[int, int] = {}  # of the outermost optimizer's parameters
        self.calls = self.steps = 0  # how many are open, one inside the other
        self._begin_anew()
        register_module_forward_pre_hook(self._before_call)
        with_kwargs = {"with_kwargs": True} if _has_kwargs else {}
        register_module_forward_hook(self._after_call, always_call=True, **with_kwargs)
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)

    def _begin_anew(self) -> None:
        self.batch: list[int] = []
        self.modes: dict[str, bool] = {}
        self.models: dict[int, Any] = {}  # that were called for this step
        self.random_before: dict[str, int] | None = None
        self.going_in: tuple[Any, ...] | None = None

    def _before_call(self, module: Any, _: object) -> None:
        if torch.compiler.is_compiling() or threading.get_ident() != self.thread:
            return
        self.calls += 1
        if self.calls == 1:
            with suppress(Exception):
                self._enter_model(module)
        if name := self.model_names.get(id(module)):
            self.modes[name] = module.training

    def _enter_model(self, model: Any) -> None:
        self.model_names = {}
        if torch.is_grad_enabled():  # an evaluation may lie on either side of a checkpoint
            if model not in self.names:
                named = model.named_modules(prefix=type(model).__name__)
                self.names[model] = {id(module): name for name, module in named}
            self.model_names, self.models[id(model)] = self.names[model], model
            self.random_before = self.random_before or self.random_states()

    def _after_call(self, _: object, *arguments: object) -> None:
        if torch.compiler.is_compiling() or threading.get_ident() != self.thread:
            return
        self.calls = max(self.calls - 1, 0)
        if not self.calls and self.model_names:
            with suppress(Exception):
                # What needs a gradient was computed by a model, and is no data.
                inputs = (each for each in _tensors(arguments[:-1]) if not each.requires_grad)
                self.batch += (self._digest(each).hash for each in inputs)

    def _before_step(self, optimizer: Any, *_: object) -> None:
        if torch.compiler.is_compiling():
            return
        self.steps += 1
        with suppress(Exception):
            if self.steps == 1:
                self.calls = 0
                self.numbers = {id(p): n for n, p in enumerate(_parameters(optimizer))}
                rates = [float(group.get("lr") or 0) for group in optimizer.param_groups]
                self.going_in = self._weights(optimizer), {}, rates
            if self.going_in:  # one optimizer may step another, which has the state
                self.going_in[1].update(self._state(optimizer))

    def _after_step(self, optimizer: Any, *_: object) -> None:
        if torch.compiler.is_compiling():
            return
        self.steps = max(self.steps - 1, 0)
        if self.steps:
            return
        with suppress(Exception):
            if self.going_in:
                (weights, state, rates), random = self.going_in, self.random_states()
                self.on_step(
                    names=self._names_of(optimizer),
                    weights_before=weights,
                    weights_after=self._weights(optimizer),
                    frozen=self._frozen(),
                    optimizer=state,
                    rates=rates,
                    batch=self.batch,
                    modes=self.modes,
                    random_before=self.random_before or random,
                    random_after=random,
                )
        self._begin_anew()

    def _names_of(self, optimizer: Any) -> list[str]:
        names = {
            id(parameter): name
            for model in list(self.names)
            for name, parameter in model.named_parameters(prefix=type(model).__name__)
        }
        return [names.get(id(p), f"parameter {n}") for n, p in enumerate(_parameters(optimizer))]

    def _weights(self, optimizer: Any) -> list[Any]:
        return list(map(self._digest, _parameters(optimizer)))

    def _frozen(self) -> dict[str, Any]:
        return {
            name: self._digest(parameter)
            for model in self.models.values()
            for name, parameter in model.named_parameters(prefix=type(model).__name__)
            if not (parameter.requires_grad or parameter.is_meta)
        }

    def _state(self, optimizer: Any) -> Iterator[tuple[tuple[int | None, str], Any]]:
        if attributes_split_by_rank(optimizer):
            return  # a load leaves stale copies in it
        for own_number, parameter in enumerate(_parameters(optimizer)):
            for name, value in optimizer.state.get(parameter, {}).items():
                yield (self.numbers.get(id(parameter), own_number), str(name)), self._summary(value)
        for group in optimizer.param_groups:
            for name in group.keys() - {"params", "param_names", "lr"}:
                yield (None, name), self._summary(group[name])

    def _summary(self, value: Any, depth: int = _DEEPEST) -> Any:
        if isinstance(value, torch.Tensor):
            return (
                value.item()
                if type(value) is torch.Tensor and not value.dim()
                else self._digest(value)
            )
        if isinstance(value, list | tuple) and depth:
            return tuple(self._summary(each, depth - 1) for each in value)
        return value if isinstance(value, _PLAIN) else None

    def _digest(self, tensor: Any) -> Any:
        values = getattr(tensor, "_local_tensor", tensor)
        if values.layout is not torch.strided or values.is_nested:
            values = values.values() if values.is_nested else values.to_dense()
        hashed = xxh3_64_intdigest(host_bytes(values))
        if not self.needs_sums:
            return self.make_digest(hashed)
        exact = values.detach().to("cpu", torch.float64)
        axes = [
            n for n, at in enumerate(getattr(tensor, "placements", ())) if not at.is_replicate()
        ]
        shards = math.prod(tensor.device_mesh.size(axis) for axis in axes)
        replicas = int(os.environ["WORLD_SIZE"]) / shards if axes else 1
        sums = exact.sum().item(), exact.abs().sum().item(), values.numel()
        return self.make_digest(hashed, *(each / replicas for each in sums), bool(axes))


def _parameters(optimizer: Any) -> Iterator[Any]:
    return (parameter for group in optimizer.param_groups for parameter in group["params"])


def _tensors(value: Any, depth: int = _DEEPEST + 1) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif depth and isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(each, depth - 1)
