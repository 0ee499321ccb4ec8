import json

LIBRARY = """
import types
import torch


def describe(module):
    return "packed"


def quantize(module):
    module.extra_repr = types.MethodType(describe, module)
    return module


class Normed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(2, 2))
"""
TESTS = """
import torch, packing

def test_it():
    packed, normed = packing.quantize(torch.nn.Linear(2, 2)), packing.Normed()
"""


def test_a_changed_module_of_torch_fails_and_torchs_own_fault_is_listed(pytester, run_here):
    import torch.nn.utils.parametrizations  # noqa: F401  # pytester would unload what a run imports

    pytester.makepyfile(packing=LIBRARY, test_packing=TESTS)
    result = run_here("--roundtrip-scan=packing", "--roundtrip-report=report.json")
    found = json.loads((pytester.path / "report.json").read_text())["scan"]
    assert [(each["type"], each["kind"]) for each in found["findings"]] == [
        ("packing.describe", "load")
    ]
    result.stdout.fnmatch_lines(["Known faults of torch*: packing.Normed.layer"])
