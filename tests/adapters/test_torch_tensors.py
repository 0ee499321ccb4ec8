import copy
import os
import subprocess
import sys

import pytest
import torch
from support import EIGHT, AsIs, Box, check, faults, kinds, only, planted, topics
from torch import nn

from pytest_roundtrip.conformance._tensors import Subclass, Wrapper

SEEN = []


class Spy(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        SEEN.append(function)
        return super().__torch_function__(function, types, args, kwargs)

    @property
    def shape(self):
        SEEN.append("shape")
        return self.lost


def jagged(offsets=(0, 2, 5), lengths=None, values=None):
    values = torch.arange(10.0).reshape(5, 2) if values is None else values
    offsets = torch.as_tensor(offsets)
    return torch.nested.nested_tensor_from_jagged(
        values, offsets, lengths and torch.tensor(lengths)
    )


def quantized(scale):
    return torch.quantize_per_tensor(torch.zeros(2), scale, 0, torch.qint8)


def strided_nested(*sizes):
    return torch.nested.nested_tensor([torch.zeros(size) for size in sizes])


def sparse(index):
    return torch.sparse_coo_tensor([[index]], [1.0], (3,))


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (lambda: torch.eye(2), lambda: torch.ones(2, 2), "2 of 4 elements differ, first at index [0, 1]: 0.0 became 1.0"),
        (lambda: torch.zeros(10**5), lambda: torch.arange(10**5) // 99_999.0, "1 of 100,000 elements differ, first at index [99999]"),
        (lambda: torch.tensor(0.0).half(), lambda: torch.tensor(-0.0).half(), "0.0 became -0.0"),
        (lambda: torch.tensor([1j]).conj(), lambda: torch.tensor([1j]), "-1j became 1j"),
        (lambda: torch.tensor([True]), lambda: torch.tensor([False]), "True became False"),
        (lambda: torch.zeros(1).to(torch.float8_e5m2), lambda: torch.ones(1).to(torch.float8_e5m2), "0.0 became 1.0"),
        (lambda: torch.arange(2).expand(5, 2), lambda: torch.zeros(5, 2).long(), "5 of 10 elements"),
        (lambda: torch.zeros(2), lambda: torch.zeros(2).double(), "dtype: torch.float32 became torch.float64"),
        (lambda: torch.zeros(2), lambda: torch.zeros(2, 1), "shape: (2,) became (2, 1)"),
        (lambda: torch.zeros(2), lambda: torch.zeros(2, device="meta"), "device: cpu became meta"),
        (lambda: torch.zeros(2), lambda: torch.zeros(2).to_sparse(), "layout: torch.strided became torch.sparse_coo"),
        (lambda: torch.zeros(2), lambda: torch.zeros(2).requires_grad_(), "requires_grad: False became True"),
        (lambda: nn.Parameter(torch.zeros(2)), lambda: torch.zeros(2), "type Parameter became Tensor"),
        (lambda: sparse(0), lambda: sparse(1), "indices values: 1 of 1"),
        (lambda: torch.eye(2).to_sparse_csr(), lambda: torch.eye(2).flip(0).to_sparse_csr(), "col_indices"),
        (lambda: quantized(0.5), lambda: quantized(0.25), "quantization scale: 0.5 became 0.25"),
        (lambda: strided_nested(1, 2), lambda: strided_nested(2, 1), "components[0] shape"),
        (lambda: Wrapper(torch.zeros(1)), lambda: Wrapper(torch.ones(1)), "0.0 became 1.0"),
        (lambda: torch.zeros(1).as_subclass(Subclass), lambda: torch.ones(1).as_subclass(Subclass), "0.0 became 1.0"),
        (jagged, lambda: jagged((0, 3, 5)), "offsets values: 1 of 3 elements differ"),
        (jagged, lambda: jagged(values=torch.zeros(5, 2)), "9 of 10 elements differ"),
        (jagged, lambda: jagged(lengths=(1, 3)), "lengths: None became"),
        (jagged, lambda: jagged().transpose(1, 2), "ragged dimension: 1 became 2"),
        (lambda: torch.Generator().manual_seed(1), lambda: torch.Generator().manual_seed(2), "random state"),
    ],
)  # fmt: skip
def test_a_planted_change_is_found(before, after, message):
    report = planted([before()], lambda _: [after()], through=AsIs)
    assert {finding.kind for finding in report.findings} == {"mismatch"}
    assert message in report.findings[0].message or message in str(report)


def test_any_nan_equals_any_other():
    assert planted(torch.tensor([torch.nan]), torch.neg).ok


def test_jagged_tensors_must_still_share_their_ragged_dimension():
    first = jagged()
    assert check([first, first * 2, jagged()], [*EIGHT, "torch_save"]).ok
    report = planted([first, first * 2], lambda pair: [pair[0], jagged() * 2])
    assert any("ragged size: sharing" in finding.message for finding in report.findings)


def test_a_deep_copied_jagged_tensor_is_a_true_finding():
    broken = copy.deepcopy(jagged())
    with pytest.raises(RuntimeError):
        broken + broken * 2
    assert "ragged symbol" in only(check(jagged(), "deepcopy")).message


def test_recording_does_not_touch_a_subclass_and_the_probe_does():
    def spy(**attributes):
        tensor = torch.zeros(1).as_subclass(Spy)
        vars(tensor).update(attributes)
        return [tensor]

    original, lossy = spy(lost=1), spy()
    SEEN.clear()
    assert planted(original, lambda _: lossy, through=AsIs, ignore="lost", probe=False).ok
    assert SEEN == []
    finding = only(planted(original, lambda _: lossy, through=AsIs, ignore="lost"))
    assert (finding.kind, finding.path) == ("use", "obj[0]")


def test_notes():
    leaf = torch.ones(2, requires_grad=True)
    (leaf * 2).sum().backward()
    leaf.register_hook(print)
    assert topics(check([leaf, leaf * 2])) == {"grad"}
    assert topics(check(torch.ones(2).share_memory_())) == {"layout"}
    assert topics(check(torch.tensor([1j]).conj(), "deepcopy")) == {"layout"}


def test_shared_storage_is_a_note_unless_torch_save_loses_it():
    base = torch.ones(4)
    assert topics(check([base, base[1:]])) == {"storage"}
    assert topics(check([base, base[1:]], "torch_save")) == set()
    assert "storage" in only(check([base, base[1:]], strict="storage")).message
    assert only(check(Clones(a=base, b=base[1:]), "torch_save")).path == "obj.b"
    assert topics(check([base, base.numpy()], "torch_save")) == {"storage"}
    assert only(planted(base, lambda _: base.detach())).kind == "entangled"


class Clones(Box):
    def __getstate__(self):
        return {name: tensor.clone() for name, tensor in vars(self).items()}


class Zeroes(Box):
    def __getstate__(self):
        state = {"weights": self.weights.clone()}
        self.weights.zero_()
        return state


@pytest.mark.parametrize(
    ("size", "message"), [(2, "2 of 2 elements"), (10**6, "the contents differ")]
)
def test_a_dump_that_writes_into_a_tensor_is_a_mutation(size, message):
    torch.ones(10**7).sum()  # starts the thread pool, which a forked child doesn't have
    finding = only(check(Zeroes(weights=torch.ones(size)), timeout=60))
    assert (finding.kind, finding.path, message in finding.message) == (
        "mutation",
        "obj.weights",
        True,
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64])
def test_tolerance_is_for_results(dtype):
    obj, nudge = Box(x=torch.ones(2, dtype=dtype)), lambda c: setattr(c, "x", c.x * 1.01)
    assert faults(planted(obj, nudge, ignore="x", use=lambda o: o.x, rtol=0.001)) == [
        ("use", "use(obj)")
    ]
    assert planted(obj, nudge, ignore="x", use=lambda o: o.x, rtol=0.02).ok


def test_a_fake_tensor_is_compared_without_its_mode():
    def fake(size):
        with torch._subclasses.FakeTensorMode():
            return torch.ones(size)

    assert planted([fake(2)], lambda _: [fake(2)], through=AsIs).ok
    assert "(2,) became (3,)" in only(planted([fake(2)], lambda _: [fake(3)], through=AsIs)).message


def test_a_jagged_tensor_fails_a_weights_only_load_only_in_a_new_process():
    import torch._dynamo

    names = ["pickle5", "torch_weights_only"]
    tensor = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged)
    assert check(tensor, names).ok
    assert kinds(check(tensor, names, new_process=True)) == {"torch_weights_only": "load"}


def test_large_tensors_are_compared_in_a_new_process():
    assert check(torch.rand(10**5), "pickle5,torch_save", new_process=True, use=torch.sum).ok
    finding = only(check(Wakes(x=torch.zeros(10**5)), new_process=True))
    assert "1 of 100,000 elements differ, first at index [7]" in finding.message


class Wakes(Box):
    def __setstate__(self, state):
        vars(self).update(state)
        self.x[7] = 1


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")
def test_huge_views_and_freed_storage_under_a_cap_on_memory():
    script = """if True:
        import resource, torch
        from pytest_roundtrip import roundtrip_report
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        huge = torch.sparse_coo_tensor([[0], [1]], [1.0], (10**9, 10**9))
        for tensor in (torch.ones(1).expand(10**9), torch.arange(10**5).unfold(0, 50_000, 1), huge):
            assert roundtrip_report(tensor).ok
        for view in (lambda t: t, torch.t):
            freed = view(torch.ones(300, 300))
            freed.untyped_storage().resize_(0)
            assert "<freed storage>" in str(roundtrip_report(freed))
    """
    environment = {**os.environ, "PYTHONWARNINGS": "ignore"}
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120, env=environment)


@pytest.mark.parametrize(("shape", "device"), [((4,), "cpu"), ((2, 4), "meta")])
def test_a_wrappers_own_shape_and_device_count(shape, device):
    def wrapper(shape, device):
        made = torch.Tensor._make_wrapper_subclass(Wrapper, shape, device=device)
        vars(made).update(vars(Wrapper(torch.ones(4))))
        return [made]

    original = wrapper((2, 4), "cpu")
    assert planted(original, lambda _: wrapper((2, 4), "cpu"), through=AsIs).ok
    finding = only(planted(original, lambda _: wrapper(shape, device), through=AsIs))
    assert (finding.path, finding.message.startswith("shape and device")) == ("obj[0]", True)


def test_a_jagged_tensors_longest_row_counts_only_if_it_is_not_the_real_one():
    def state(length):
        return lambda tensor: tensor._metadata_cache.update(max_seqlen=torch.zeros(length, 0))

    assert planted(jagged(), state(3)).ok
    assert only(planted(jagged(), state(1))).message == "stated max_seqlen: added; is 1"


def test_only_torchs_own_size_caches_are_left_out():
    tensor = torch.ones(1)
    tensor._sym_axis = 1
    assert only(planted(tensor, lambda _: torch.ones(1))).path == "obj._sym_axis"
