import copy
import faulthandler
import io
import os
import pickle
import re
from pathlib import Path

import cloudpickle
import dill
import pytest
import torch
from support import check, only
from torch import distributions, nn, optim

from pytest_roundtrip.conformance._catalog import CASES
from pytest_roundtrip.conformance._faults import FAULTS, REFERENCE_TORCH, by_serializer

pytestmark = pytest.mark.filterwarnings("ignore")
on_reference = pytest.mark.skipif(
    not torch.__version__.startswith(REFERENCE_TORCH) or not hasattr(os, "fork"),
    reason=f"needs torch {REFERENCE_TORCH} and fork",
)


def save(obj):
    torch.save(obj, buffer := io.BytesIO())
    return buffer.getvalue()


BARE = {
    **{f"pickle{p}": (lambda obj, p=p: pickle.dumps(obj, p), pickle.loads) for p in range(6)},
    "dill": (dill.dumps, dill.loads),
    "cloudpickle": (cloudpickle.dumps, pickle.loads),
    "torch_save": (save, lambda data: torch.load(io.BytesIO(data), weights_only=False)),
    "deepcopy": (copy.deepcopy, lambda made: made),
}


def raises(action):
    try:
        action()
    except Exception:
        return True
    return False


def jagged_is_broken(made):
    tensor = made[0] if isinstance(made, list) else made
    return tensor.shape != (tensor * 2).shape


# What shows each silent fault, given the original and the copy, by a word of its reason.
SIGNS = {
    "typed one": lambda a, b: type(b) is not type(a),
    "Parameter subclass": lambda a, b: type(b) is not type(a),
    "requires_grad": lambda a, b: not b.requires_grad,
    "its attributes": lambda a, b: not hasattr(b, "no_decay"),
    "ragged size": lambda a, b: jagged_is_broken(b),
    "convolution": lambda a, b: raises(b.state_dict),
    "dynamic=": lambda a, b: b.dynamo_ctx._dynamic is None,
    "wrapper's hooks": lambda a, b: not b._forward_hooks,
    "frozen": lambda a, b: torch.equal(b(), b()),
    "moves to the CPU": lambda a, b: (b if torch.is_tensor(b) else b.weight).device.type == "cpu",
    "sparse meta": lambda a, b: not b.is_sparse or b._nnz() != a._nnz(),
    "Adafactor": lambda a, b: raises(b.step),
    "LBFGS": lambda a, b: raises(lambda: b.step(float)),
    "its gradients": lambda a, b: next(b.parameters()).grad_fn is not None,
    "Gumbel": lambda a, b: raises(b.sample),
}


def bare_outcome(name, device, serializer, fault):
    """With no part of the checker, in a child."""

    def ending():
        with torch.device(device):
            obj = CASES[name].build()
        if name == "module.spectral_norm":  # only a call leaves it a weight with history
            CASES[name].use(obj)
        dumps, loads = BARE[serializer]
        made = []
        if raises(lambda: made.append(dumps(obj))):
            return "dump"
        if raises(lambda: made.append(loads(made[0]))):
            return "load"
        return (
            None
            if any(w in fault.reason and sign(obj, made[1]) for w, sign in SIGNS.items())
            else "ok"
        )

    if fault.kind != "crash":
        return ending()
    if (pid := os.fork()) == 0:
        faulthandler.disable()
        torch.set_num_threads(1)
        raises(ending)
        os._exit(0)
    return "crash" if os.WIFSIGNALED(os.waitpid(pid, 0)[1]) else "ok"


@on_reference
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.reason)
def test_each_known_fault_happens_with_bare_calls(fault):
    if fault.needs_cuda_or_xpu and not torch.cuda.is_available():
        pytest.skip("needs an accelerator")
    if torch.__version__ < fault.since:
        pytest.skip(f"needs torch {fault.since}")
    device = "cpu" if fault.devices == ".*" else "meta"
    names = ["tensor.sparse_coo_uncoalesced"] if "sparse meta" in fault.reason else CASES
    outcomes = {
        bare_outcome(name, device, serializer, fault)
        for name in names
        for serializer, holding in by_serializer(name, device).items()
        if holding is fault
    }
    kind = None if fault.kind in ("entangled", "use") else fault.kind
    assert outcomes == {kind} or (fault.uncertain and outcomes == {"ok"})


@on_reference
@pytest.mark.parametrize(
    ("prefix", "module", "base", "abstract"),
    [
        ("nn", nn, nn.Module, set()),
        ("optim", optim, optim.Optimizer, {"Optimizer"}),
        ("optim", optim.lr_scheduler, optim.lr_scheduler.LRScheduler, {"LRScheduler"}),
        (
            "distribution",
            distributions,
            distributions.Distribution,
            {"Distribution", "ExponentialFamily"},
        ),
    ],
)
def test_the_catalog_has_every_public_class(prefix, module, base, abstract):
    public = {
        n
        for n, c in vars(module).items()
        if n[0] != "_" and isinstance(c, type) and issubclass(c, base)
    }
    assert {name for name in public if f"{prefix}.{name}" not in CASES} == abstract


def test_the_manual_lists_every_fault():
    page = (Path(__file__).parents[2] / "docs/torch-faults.md").read_text().replace("`", "").lower()
    assert [fault.reason for fault in FAULTS if fault.reason.lower() not in page] == []


@on_reference
@pytest.mark.parametrize(
    ("release", "outcomes"), [("2.13.0", {"failed": 1}), ("9.9.9", {"passed": 1})]
)
def test_a_fault_that_is_gone_fails_only_on_the_reference_release(
    pytester, run_plain, release, outcomes
):
    pytester.makepyfile(
        fixed=f"""
        import torch
        torch.__version__ = {release!r}
        del torch.distributions.Transform.__getstate__
    """
    )
    result = run_plain(
        "-p", "fixed", "--pyargs", "pytest_roundtrip.conformance", "-k", "Gumbel and cpu"
    )
    result.assert_outcomes(**outcomes)


UNEXPLAINED = ("meta", "Adafactor", "lose their values", "moves to the CPU")


@pytest.mark.parametrize(
    "fault",
    [each for each in FAULTS if not any(word in each.reason for word in UNEXPLAINED)],
    ids=lambda fault: fault.reason,
)
@on_reference
def test_a_known_fault_says_so_and_names_a_format_that_works(fault):
    case = next(CASES[name] for name in CASES if fault.affects(name, "cpu"))
    report = check(case.build(), fault.serializers.split()[0])
    (works,) = set(re.findall(r"a known fault of torch: .*; (.*) works", str(report)))

    def build():
        torch.manual_seed(0)
        return nn.ParameterList([obj]) if torch.is_tensor(obj := case.build()) else obj

    if works == "state_dict":
        assert check(build(), works, fresh=build).ok
    elif "," not in works:  # the others name what to save in the object's place
        assert check(case.build(), works).ok


def test_a_subclass_that_loses_itself_is_not_torchs_fault():
    class Own(nn.Parameter):
        def __reduce_ex__(self, _):
            return nn.Parameter, (self.data,)

    assert "known fault" not in only(check(Own(torch.ones(1)))).message
