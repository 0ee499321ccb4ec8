"""Watch each optimizer step of a run through torch's global hooks. That changes nothing in it."""

import inspect
import math
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import wraps
from types import FrameType
from typing import Any, Final
from weakref import WeakKeyDictionary

import torch
from torch.nn.modules import module as modules
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from xxhash import xxh3_64_intdigest

from ..._system.imports import on_import
from ..._system.real import os
from .resuming import attributes_split_by_rank
from .values import host_bytes

_DEEPEST: Final = 4  # of the containers in a model's arguments or an optimizer's state
_MOST_OPTIMIZERS: Final = 32  # that are kept alive, to be compared at the end
_PLAIN: Final = (int, float, bool, str, type(None))
_has_kwargs: Final = (
    "with_kwargs" in inspect.signature(modules.register_module_forward_hook).parameters
)


@dataclass
class _Step:
    """One call of `step`, with those of the optimizers inside it."""

    frame: FrameType
    parameters: dict[int, Any] = field(default_factory=dict)  # by id
    optimizers: list[Any] = field(default_factory=list)
    weights: list[Any] = field(default_factory=list)
    state: dict[tuple[int | None, str], Any] = field(default_factory=dict)
    rates: list[float | None] = field(default_factory=list)


class StepWatch:
    """Calls `before_step` as each step begins, and `on_step` with its record's fields."""

    def __init__(
        self,
        before_step: Callable[[], object],
        on_step: Callable[..., object],
        digest: Callable[..., Any],
        random_states: Callable[[], dict[str, int]],
        needs_sums: bool,
    ) -> None:
        self.before_step, self.on_step, self.make_digest = before_step, on_step, digest
        self.random_states, self.needs_sums = random_states, needs_sums
        self.thread = threading.get_ident()
        self.names: WeakKeyDictionary[Any, dict[int, str]] = WeakKeyDictionary()  # by model
        self.model_names: dict[int, str] = {}  # of the modules in the model that is being called
        self.parameter_names: dict[int, str] = {}
        self.stepped: set[int] = set()  # the ids of parameters
        self.optimizers: dict[int, Any] = {}  # by id, in the order of their last steps
        self.calls = 0  # how many are open, one inside the other
        self.hooks: list[Any] = []
        self._begin_anew()
        self._put_on_hooks()
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)
        on_import("torch._dynamo.eval_frame", self._hide_from_the_compiler)
        on_import("torch.export._trace", self._hide_from_export)
        if has_hooks := getattr(modules, "_has_any_global_hook", None):  # a compiled module warns
            modules._has_any_global_hook = self._without_hooks(lambda: bool(has_hooks()))

    def finish(self) -> list[Any]:
        """Stop watching, and return the optimizers that have stepped."""
        self._take_off_hooks()
        optimizers, self.optimizers = list(self.optimizers.values()), {}
        self._begin_anew()
        return optimizers

    def _put_on_hooks(self) -> None:
        with_kwargs = {"with_kwargs": True} if _has_kwargs else {}
        self.hooks = [
            modules.register_module_forward_pre_hook(self._before_call),
            modules.register_module_forward_hook(self._after_call, always_call=True, **with_kwargs),
        ]

    def _take_off_hooks(self) -> Callable[[], None]:
        """Returns the function that undoes it. The hooks keep their ids, which guards look at."""
        tables = [
            each for name, each in vars(modules).items() if name.startswith("_global_forward")
        ]
        taken = [(t, h.id, t.pop(h.id)) for t in tables for h in self.hooks if h.id in t]

        def put_back() -> None:
            for table, key, value in taken:
                table[key] = value

        return put_back

    def _without_hooks(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            if torch.compiler.is_compiling():
                return function(*arguments, **keywords)
            put_back = self._take_off_hooks()
            try:
                return function(*arguments, **keywords)
            finally:
                put_back()

        return call

    def _hide_from_the_compiler(self, eval_frame: Any) -> None:
        build = eval_frame.OptimizeContext.__init__

        @wraps(build)
        def build_and_hide(context: Any, *arguments: Any, **keywords: Any) -> None:
            build(context, *arguments, **keywords)
            getattr(context, "enter_exit_hooks", []).append(self._take_off_hooks)

        eval_frame.OptimizeContext.__init__ = build_and_hide

    def _hide_from_export(self, trace: Any) -> None:
        for name in {"_export", "_export_for_training"} & vars(trace).keys():
            setattr(trace, name, self._without_hooks(getattr(trace, name)))

    def _begin_anew(self) -> None:
        self.batch: list[int] = []
        self.modes: dict[str, bool] = {}
        self.models: dict[int, Any] = {}  # that were called for this step
        self.random_before: dict[str, int] | None = None
        self.step: _Step | None = None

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
        # An evaluation may lie on either side of a checkpoint.
        if torch.is_grad_enabled() and _are_values_real():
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
            with suppress(Exception), torch._C.DisableTorchFunction():
                # What needs a gradient was computed by a model, and is no data.
                inputs = (each for each in _tensors(arguments[:-1]) if not each.requires_grad)
                self.batch += (self._digest(each).hash for each in inputs)

    def _before_step(self, optimizer: Any, *_: object) -> None:
        if torch.compiler.is_compiling() or not _are_values_real():
            return
        frame = sys._getframe(1)
        if self.step is None or not _is_called_from(frame, self.step.frame):  # that one has raised
            self.before_step()
            self.step, self.calls = _Step(frame), 0
        if all(each is not optimizer for each in self.step.optimizers):
            with suppress(Exception), torch._C.DisableTorchFunction():
                self._enter_optimizer(self.step, optimizer)

    def _enter_optimizer(self, step: _Step, optimizer: Any) -> None:
        step.optimizers.append(optimizer)
        new = {id(p): p for p in _parameters(optimizer) if id(p) not in step.parameters}
        step.parameters |= new
        step.weights += map(self._digest, new.values())
        step.rates += (
            float(g["lr"]) if g.get("lr") is not None else None for g in optimizer.param_groups
        )
        numbers = {key: number for number, key in enumerate(step.parameters)}
        step.state.update(self._state(optimizer, numbers))

    def _after_step(self, *_: object) -> None:
        if (
            torch.compiler.is_compiling()
            or not self.step
            or self.step.frame is not sys._getframe(1)
        ):
            return
        step, fields = self.step, None
        with suppress(Exception), torch._C.DisableTorchFunction():
            random = self.random_states()
            fields = {
                "names": self._names_of(step.parameters),
                "weights_before": step.weights,
                "weights_after": list(map(self._digest, step.parameters.values())),
                "frozen": self._frozen(),
                "optimizer": step.state,
                "rates": step.rates,
                "batch": self.batch,
                "modes": self.modes,
                "random_before": self.random_before or random,
                "random_after": random,
                "is_untouched": self.stepped.isdisjoint(step.parameters),
            }
        if fields and self.on_step(**fields):
            self.stepped.update(step.parameters)
            for each in step.optimizers:
                self.optimizers.pop(id(each), None)
                self.optimizers[id(each)] = each
            while len(self.optimizers) > _MOST_OPTIMIZERS:
                del self.optimizers[next(iter(self.optimizers))]
        self._begin_anew()

    def _names_of(self, parameters: dict[int, Any]) -> list[str]:
        if not parameters.keys() <= self.parameter_names.keys():
            self.parameter_names = {
                id(parameter): name
                for model in list(self.names)
                for name, parameter in model.named_parameters(prefix=type(model).__name__)
            }
        return [self.parameter_names.get(key, f"parameter {n}") for n, key in enumerate(parameters)]

    def _frozen(self) -> dict[str, Any]:
        return {
            name: self._digest(parameter)
            for model in self.models.values()
            for name, parameter in model.named_parameters(prefix=type(model).__name__)
            if not (parameter.requires_grad or parameter.is_meta)
        }

    def _state(self, optimizer: Any, numbers: dict[int, int]) -> Iterator[Any]:
        if attributes_split_by_rank(optimizer):
            return  # a load leaves stale copies in it
        for parameter in _parameters(optimizer):
            for name, value in optimizer.state.get(parameter, {}).items():
                yield (numbers[id(parameter)], str(name)), self._summary(value)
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
        values = _plain(tensor)
        if values is None:
            return self.make_digest(0)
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


def _are_values_real() -> bool:
    """Say whether nothing is tracing, transforming, faking or capturing the calls."""
    is_transformed = torch._C._functorch.peek_interpreter_stack() is not None
    is_captured = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    has_modes = torch._C._len_torch_dispatch_stack()
    return not (is_transformed or is_captured or has_modes or torch.jit.is_tracing())


def _plain(tensor: Any) -> Any:
    """Return the tensor that has its values in memory, or None. A fake one has only an address."""
    while type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        if not hasattr(tensor, "__tensor_flatten__") or tensor.is_nested:
            return tensor.values() if tensor.is_nested else None
        tensor = getattr(tensor, tensor.__tensor_flatten__()[0][0])
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return None if tensor.is_meta or is_wrapped or torch._is_functional_tensor(tensor) else tensor


def _is_called_from(frame: FrameType | None, outer: FrameType) -> bool:
    while frame is not None and frame is not outer:
        frame = frame.f_back
    return frame is outer


def _parameters(optimizer: Any) -> Iterator[Any]:
    return (parameter for group in optimizer.param_groups for parameter in group["params"])


def _tensors(value: Any, depth: int = _DEEPEST + 1) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif depth and isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(each, depth - 1)
