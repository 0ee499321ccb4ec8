"""Modules that have been compiled, traced, pruned, parametrized or quantized."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final

import torch
from torch import fx, nn
from torch.nn.utils import parametrizations, prune

from ._case import Case, Cases, on, only_with_quantized_engine

_CALL: Final = on((3, 4))


def _model() -> Any:
    return nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4))


def sine(x: torch.Tensor) -> torch.Tensor:
    return x.sin()


def doubling_hook(module: Any, args: Any, output: Any) -> Any:
    return output * 2


def _after(change: Callable[[Any], object], build: Callable[[], Any] = _model) -> Any:
    change(module := build())
    return module


def _compiled(backend: str = "eager", **options: Any) -> Any:
    return torch.compile(_model(), backend=backend, **options)


def _graph_calling(function: Any, *constants: object, inputs: tuple[str, ...] = ()) -> Any:
    graph = fx.Graph()
    graph.output(graph.call_function(function, (*map(graph.placeholder, inputs), *constants)))
    return fx.GraphModule(nn.Module(), graph)


def _aten_graph() -> Any:
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(sine)(torch.rand(3, 4))


def _quantized_call(*shape: int) -> Callable[[Any], object]:
    return lambda layer: layer(torch.quantize_per_tensor(torch.rand(shape), 0.1, 0, torch.quint8))


def _hook(module: Any) -> None:
    module.register_forward_hook(doubling_hook)


_CALLABLE: Final[dict[str, Callable[[], Any]]] = {
    "tied": partial(_after, lambda model: setattr(model[2], "weight", model[0].weight)),
    "hooked": partial(_after, _hook),
    "eval_mode": lambda: _model().eval(),
    "transient_buffer": partial(_after, lambda m: m.register_buffer("b", torch.ones(1), False)),
    "pruned": partial(_after, lambda model: prune.l1_unstructured(model[0], "weight", 0.5)),
    "weight_norm": lambda: nn.utils.weight_norm(nn.Linear(4, 4)),
    "spectral_norm": lambda: nn.utils.spectral_norm(nn.Linear(4, 4)),
    "parametrized": lambda: parametrizations.weight_norm(nn.Linear(4, 4)),
    "fake_quantize": lambda: torch.ao.quantization.FakeQuantize(),
    "observer": lambda: torch.ao.quantization.MinMaxObserver(),
    "compiled": _compiled,
    "compiled_and_called": partial(_after, _CALL, _compiled),
    "compiled_aot": partial(_compiled, "aot_eager"),
    "compiled_fullgraph": partial(_compiled, fullgraph=True),
    "compiled_dynamic": partial(_compiled, dynamic=True),
    "compiled_hooked": partial(_after, _hook, _compiled),
    "compiled_in_place": partial(_after, lambda model: model.compile(backend="eager")),
    "fx_module": lambda: fx.symbolic_trace(_model()),
    "fx_function": lambda: fx.symbolic_trace(sine),
    "fx_aten": _aten_graph,
    "script_module": lambda: torch.jit.script(_model()),
    "script_traced": lambda: torch.jit.trace(_model(), torch.rand(3, 4)),
    "script_function": lambda: torch.jit.script(sine),
}

CASES: Final[Cases] = {
    **{name: Case(build, _CALL) for name, build in _CALLABLE.items()},
    # Calling it would need a C++ compiler.
    "compiled_inductor": Case(partial(_compiled, "inductor")),
    **{
        f"quantized_{name}": Case(build, use, why_not=only_with_quantized_engine)
        for name, build, use in (
            ("dynamic", lambda: torch.ao.quantization.quantize_dynamic(_model()), _CALL),
            ("linear", lambda: torch.ao.nn.quantized.Linear(4, 2), _quantized_call(3, 4)),
            ("conv", lambda: torch.ao.nn.quantized.Conv2d(2, 2, 1), _quantized_call(1, 2, 3, 3)),
        )
    },
    "state_dict": Case(
        lambda: _model().state_dict(), lambda state: _model().load_state_dict(state)
    ),
    "fx_graph": Case(lambda: fx.symbolic_trace(sine).graph, lambda g: _CALL(fx.GraphModule({}, g))),
    "fx_random": Case(partial(_graph_calling, torch.rand, 2), lambda module: module()),
    "fx_jagged": Case(
        lambda: _graph_calling(
            torch.nested.nested_tensor_from_jagged, inputs=("values", "offsets")
        ),
        lambda module: module(torch.rand(3, 4), torch.tensor([0, 1, 3])),
    ),
    "script_graph": Case(lambda: torch.jit.script(sine).graph, str),
    "exported_program": Case(
        lambda: torch.export.export(_model(), (torch.rand(3, 4),)),
        lambda program: _CALL(program.module()),
    ),
}
