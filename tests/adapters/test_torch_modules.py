import copy
import os
import pickle
import shutil
import threading
import weakref

import pytest
import torch
from support import EIGHT, check, in_place, kinds, only, planted, topics, where
from torch import nn


def hook(module, *args):
    return None


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Dropout(), nn.Linear(2, 2))
        self.heads = nn.ModuleDict({"a": nn.Linear(2, 2)})
        self.heads["a"].bias = self.encoder[1].bias
        self.register_buffer("scratch", torch.ones(2), persistent=False)
        self.register_forward_hook(hook, always_call=True)

    def forward(self, x):
        return self.heads["a"](self.encoder(x)) + self.scratch


def call(module):
    return module(torch.ones(3, 2))


def untie(net):
    net.heads["a"].bias = nn.Parameter(net.encoder[1].bias.detach().clone())


@pytest.mark.parametrize(
    ("change", "path", "message"),
    [
        (lambda n: n.encoder[1].weight.data.add_(1), "obj.encoder[1].weight", "4 of 4 elements"),
        (lambda n: n.heads["a"].weight.requires_grad_(False), "obj.heads['a'].weight", "requires_grad"),
        (lambda n: n.encoder[0].eval(), "obj.encoder[0].training", "True became False"),
        (untie, "obj.heads['a'].bias", "was the same object as obj.encoder[1].bias"),
        (lambda n: n.register_buffer("scratch", n.scratch), "obj.scratch", "became a persistent buffer"),
        (lambda n: delattr(n, "scratch"), "obj.scratch", "missing"),
        (lambda n: n._forward_hooks.clear(), "obj._forward_hooks", "missing"),
        (lambda n: n._forward_hooks_always_called.clear(), "obj._forward_hooks_always_called", "missing"),
        (lambda n: n.encoder.register_forward_pre_hook(hook), "obj.encoder._forward_pre_hooks", "added"),
        (lambda n: delattr(n, "_backward_hooks"), "obj", "without _backward_hooks"),
        (lambda n: delattr(n.encoder, "_buffers"), "obj.encoder._buffers", "missing"),
    ],
)  # fmt: skip
def test_a_planted_change_is_found_where_it_is(change, path, message):
    findings = planted(Net(), in_place(change)).findings
    assert any(f.path == path and message in f.message for f in findings), findings


def test_a_hook_that_is_registered_again_is_the_same_hook():
    def again(net):
        net._forward_hooks.clear()
        net._forward_hooks_always_called.clear()
        net.register_forward_hook(hook, always_call=True)

    assert planted(Net(), again).ok


def test_a_kept_hook_handle_and_compiling_in_place_are_no_findings():
    net = Net()
    net.handle = net.register_forward_pre_hook(hook)
    net.compile(backend="eager")
    assert topics(check(net, EIGHT)) == {"metadata"}


@pytest.mark.parametrize("new_process", [False, True])
def test_dropout_gives_the_same_output_and_the_random_state_is_kept(new_process):
    net = Net()
    state = torch.get_rng_state()
    with torch.no_grad():
        assert check(net, EIGHT, use=call, new_process=new_process).ok
    assert torch.equal(torch.get_rng_state(), state)


def test_a_culprit_in_a_module_has_a_path_that_can_be_typed():
    net = Net()
    net.encoder[1].guard = threading.Lock()
    assert only(check(net)).path == "obj.encoder[1].guard"


@pytest.mark.skipif(not shutil.which("g++"), reason="inductor needs a C++ compiler")
def test_an_inductor_module_passes_before_and_after_a_call():
    report = check(torch.compile(nn.Linear(2, 2)), EIGHT, use=call)
    assert report.ok, str(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "aot_eager"}, "backend: 'eager' became 'aot_eager'"),
        ({"backend": "eager", "dynamic": True}, "dynamic: None became True"),
        ({"backend": "eager", "fullgraph": True}, "fullgraph: False became True"),
    ],
)
def test_a_compiled_modules_settings_count(options, message):
    compiled = torch.compile(Net(), backend="eager")
    assert (
        only(planted(compiled, lambda c: torch.compile(c._orig_mod, **options))).message == message
    )


def test_an_adapter_that_meets_other_private_names_falls_back():
    scaler = torch.amp.GradScaler("cpu", enabled=False)
    vars(scaler)["_renamed"] = vars(scaler).pop("_enabled")

    class ByAttributes:
        dumps, loads = staticmethod(vars), staticmethod(dict)

    def rebuild(state, **changes):
        made = object.__new__(type(scaler))
        vars(made).update(state, **changes)
        return made

    assert planted(scaler, rebuild, through=ByAttributes).ok
    assert (
        only(planted(scaler, lambda s: rebuild(s, _renamed=1), through=ByAttributes)).path
        == "obj._renamed"
    )


def trained():
    net = Net()
    optimizer = torch.optim.Adam(net.parameters())
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    call(net).sum().backward()
    optimizer.step()
    return net, optimizer, scheduler


def test_an_optimizer_is_compared_by_its_state_and_its_parameters():
    assert topics(check(trained())) == {"grad", "metadata"}
    reset = planted(
        trained(), lambda t: next(iter(t[1].state.values())).pop("step") is None or None
    )
    assert only(reset).path == "obj[1].state[<Parameter #0>]['step']"
    assert "sharing" in str(planted(trained(), lambda t: (copy.deepcopy(t[0]), *t[1:])))
    optimizer = trained()[1]
    optimizer.register_step_post_hook(hook)
    assert only(check(optimizer)).path == "obj._optimizer_step_post_hooks"


def test_a_scalers_scale_counts_and_its_bookkeeping_does_not():
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(torch.ones(1))
    assert topics(check(scaler)) == {"metadata"}
    assert "scale: 65536.0 became 2.0" in str(
        planted(scaler, lambda s: setattr(s, "_init_scale", 2.0))
    )


def test_a_transforms_cached_inverse_may_go():
    transform = torch.distributions.PowerTransform(torch.ones(2))
    assert transform.inv is not transform
    assert check(transform).ok


def test_packed_weights_are_compared():
    layer = torch.ao.nn.quantized.Linear(2, 2)
    change = lambda c: c.set_weight_bias(c.weight(), torch.ones(2))  # noqa: E731
    assert only(planted(layer, change)).path == "obj._packed_params._packed_params"


@pytest.mark.usefixtures("no_fork")
def test_without_fork_the_pybind11_abort_is_predicted():
    report = check([torch.jit.script(nn.Linear(2, 2))], "pickle0,pickle2,dill1")
    assert kinds(report) == {"pickle0": "crash", "pickle2": "dump", "dill1": "crash"}
    assert (report.findings[0].path, "predicted" in report.findings[0].message) == ("obj[0]", True)
    assert pickle.loads(pickle.dumps(Net, 0)) is Net


def test_under_strict_the_gradients_that_a_use_leaves_are_compared():
    def backward(layer):
        (layer.weight * layer.scale).sum().backward()

    layer = nn.Linear(2, 2)
    layer.scale = 1
    report = planted(layer, lambda c: setattr(c, "scale", 2), use=backward, strict="grad")
    assert ("use", "obj.weight.grad") in where(report.findings)


class Slips(nn.Linear):
    def __getstate__(self):
        self.weight = self.weight.detach()


class Refuses(nn.Linear):
    def __getstate__(self):
        raise TypeError("can't be saved")


def test_an_error_from_torch_in_a_modules_hook_is_no_clean_refusal():
    assert "__getstate__ raised by accident" in only(check(Slips(1, 1), raises=TypeError)).message
    assert check(Refuses(1, 1), raises=TypeError).ok


class Counting(torch.optim.SGD):
    def __init__(self, parameters):
        super().__init__(parameters, lr=0.1)
        self._step_count = 0


def test_only_a_schedulers_counter_is_bookkeeping():
    assert only(check(Counting(Net().parameters()))).path == "obj._step_count"
    patched = torch.optim.SGD(Net().parameters(), lr=0.1)
    patched.step = hook
    assert only(check(patched)).path == "obj.step"


def test_a_handle_is_compared_by_the_hook_that_it_removes():
    def attach(layer):
        layer.handle = layer.register_forward_hook(hook)

    layer = nn.Linear(2, 2)
    assert check(layer, use=attach).ok
    layer.register_forward_hook(hook)
    assert only(planted(layer, lambda c: setattr(c.handle, "id", -1))).path == "obj.handle"
    layer.handle = layer.weight.register_hook(abs)
    assert topics(check(layer)) == {"grad"}


@pytest.mark.parametrize("mode", [lambda: torch.autocast("cpu"), lambda: torch.device("meta")])
def test_the_other_interpreter_uses_a_copy_in_the_tests_modes(mode):
    with mode():
        report = check(nn.Linear(2, 2), use=lambda m: m(torch.ones(2, 2)), new_process=True)
    assert report.ok, str(report)
    assert (torch.ones(2, 2) @ torch.ones(2, 2)).tolist() == [[2, 2], [2, 2]]


def test_a_compiled_modules_own_forward_counts():
    compiled = torch.compile(nn.Linear(2, 2), backend="eager")
    other = torch.compile(nn.Linear(2, 2), backend="eager").forward
    assert only(planted(compiled, lambda c: setattr(c, "forward", other))).path == "obj.forward"
    compiled.forward = nn.Identity().forward
    assert only(check(compiled)).message == "another function became the compiled module"
    assert check(torch.compile(nn.LazyLinear(2), backend="eager"), use=call).ok


def test_a_hook_that_a_test_patches_into_torch_is_guarded(monkeypatch):
    assert check(nn.Identity()).ok
    monkeypatch.setattr(nn.Identity, "__setstate__", lambda *_: os.abort(), raising=False)
    assert only(check(nn.Identity())).kind == "crash"


def test_a_results_graph_keeps_no_copy_alive_and_is_still_compared():
    weights, alive = [], []

    def use(model):
        alive.append(sum(each() is not None for each in weights))
        weights.append(weakref.ref(model.weight))
        return model(torch.ones(2)) + (len(weights) == 3)

    report = check(nn.Linear(2, 2), "pickle2-5", use=use)
    assert alive == [0] * 5
    assert [(f.serializer, f.path) for f in report.findings] == [("pickle4", "use(obj)")]
