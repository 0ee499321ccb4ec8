import pickle
import random

import pytest
import torch
from hypothesis import assume, find, given, seed, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from support import EIGHT, check, planted, suite
from support.properties import seeded
from torch import nn

from pytest_roundtrip.strategies import fx_graphs, inputs_for, jagged_tensors, modules, tensors

pytestmark = pytest.mark.filterwarnings("ignore")


def smallest(strategy, condition):
    return find(
        strategy,
        condition,
        settings=settings(database=None, max_examples=2000),
        random=random.Random(0),
    )


def assert_passes(obj, **options):
    report = check(obj, EIGHT, crash_guard="never", **options)
    assert report.ok, str(report)


def flip_a_bit(tensor, data):
    """In place, in one element. NaN stays NaN under most flips, so such a one is set to zero."""
    index = tuple(data.draw(st.integers(0, size - 1)) for size in tensor.shape)
    element = tensor.detach()[index]
    element = torch.view_as_real(element)[0] if element.is_complex() else element
    if element.is_floating_point() and not element.isfinite():
        element.zero_()
    else:
        bit = 1 if element.dtype is torch.bool else 1 << data.draw(st.integers(0, 6))
        element.unsqueeze(0).view(torch.uint8)[0] ^= bit


# The damage draws from Hypothesis, which a child can't.
IN_THIS_PROCESS = {"probe": False, "crash_guard": "never"}


def paths(obj, damage):
    return {
        finding.path
        for finding in planted(
            obj, lambda copy: (damage(copy), None)[1], **IN_THIS_PROCESS
        ).findings
    }


@seeded(150)
@given(tensors())
def test_drawn_tensors_pass(tensor):
    assert_passes(tensor)


@seeded(40)
@given(jagged_tensors())
def test_drawn_jagged_tensors_pass(tensor):
    assert_passes(tensor)


@seeded(40)
@given(modules() | fx_graphs(), st.data())
def test_drawn_modules_and_graphs_pass_and_take_their_inputs(module, data):
    x = data.draw(inputs_for(module))
    assert_passes(module, use=lambda m: m(x))


@seeded(5)
@given(modules(compiled=True))
def test_drawn_compiled_modules_pass(module):
    assert_passes(module)


@seeded(150)
@given(tensors(), st.data())
def test_a_flipped_bit_in_a_tensor_is_found(tensor, data):
    def stored(t):
        return t if t.layout is torch.strided else t._values() if t.is_sparse else t.values()

    assume(stored(tensor).numel())
    assert paths({"t": tensor}, lambda copy: flip_a_bit(stored(copy["t"]), data)) == {"obj['t']"}


@seeded(60)
@given(jagged_tensors(), st.sampled_from(["_values", "_offsets", "_lengths"]), st.data())
def test_a_flipped_bit_in_a_jagged_tensor_is_found(tensor, part, data):
    assume(getattr(tensor, part) is not None and getattr(tensor, part).numel())
    assert paths([tensor], lambda copy: flip_a_bit(getattr(copy[0], part), data)) == {"obj[0]"}


@seeded(100)
@given(modules(), st.sampled_from(["bit", "type", "attribute", "alias", "hook", "mode"]), st.data())
def test_a_change_in_a_module_is_found_at_its_place(module, change, data):
    damaged = []

    def damage(root):
        part = data.draw(
            st.sampled_from(range(len(list(root.modules())))).map(list(root.modules()).__getitem__)
        )
        weight = getattr(part, "weight", None)
        is_tied = sum(getattr(other, "weight", None) is weight for other in root.modules()) > 1
        if weight is not None and change == "bit":
            flip_a_bit(weight, data)
            damaged.append(lambda path: eval(path, {"obj": root}) is weight)
        elif weight is not None and (change == "type" or (change == "alias" and is_tied)):
            clone = weight.detach().clone()
            part._parameters["weight"] = (
                clone if change == "type" else nn.Parameter(clone, weight.requires_grad)
            )
            damaged.append(
                lambda path: any(eval(path, {"obj": root}) is w for w in (weight, part.weight))
            )
        else:
            name = {"hook": "_forward_hooks", "mode": "training"}.get(change, "extra")
            if change == "hook":
                part.register_forward_hook(print)
            else:
                setattr(part, name, not part.training)
            damaged.append(
                lambda path: (
                    path.endswith(name) and eval(path.rpartition(".")[0], {"obj": root}) is part
                )
            )

    found = paths(module, damage)
    assert any(map(damaged[0], found)), found


@seeded(40)
@given(fx_graphs(), st.data())
def test_a_changed_node_is_found_at_its_place(module, data):
    position = data.draw(st.integers(0, len(module.graph.nodes) - 1))
    found = paths(module, lambda copy: list(copy.graph.nodes)[position].update_kwarg("extra", 1))
    assert found == {f"obj.graph.nodes[{position}].kwargs['extra']"}


def test_tensors_cover_the_edge_cases_and_shrink():
    assert smallest(tensors(), lambda t: True).shape == ()
    for condition in (
        lambda t: t.numel() == 0,
        lambda t: t.layout is torch.sparse_csr,
        lambda t: t.requires_grad,
        lambda t: t.layout is torch.strided and t.isnan().any(),
        lambda t: t.layout is torch.strided and t.isinf().any(),
        lambda t: (
            t.layout is torch.strided
            and t.dtype is torch.float32
            and (t.signbit() & (t == 0)).any()
        ),
        lambda t: t.layout is torch.strided and not t.is_contiguous() and 0 not in t.stride(),
        lambda t: t.layout is torch.strided and t.numel() > 1 and 0 in t.stride(),
    ):
        assert smallest(tensors(), condition).numel() <= 4


def test_jagged_tensors_and_modules_cover_the_edge_cases():
    assert smallest(jagged_tensors(), lambda t: t.lengths() is not None).size(0) == 1
    assert smallest(jagged_tensors(), lambda t: t._ragged_idx == 2).dim() == 3
    assert smallest(jagged_tensors(), lambda t: True).offsets().tolist() == [0, 0]
    assert type(smallest(modules(), lambda m: True)) is nn.ReLU
    tied = smallest(
        modules(),
        lambda m: len(list(m.parameters())) < len(list(m.named_parameters(remove_duplicate=False))),
    )
    assert sum(isinstance(part, nn.Linear) for part in tied.modules()) == 2
    assert len(smallest(fx_graphs(), lambda m: True).graph.nodes) == 2


@seeded(20)
@given(
    tensors(dtypes=torch.float8_e5m2, device="meta"),
    tensors(dtypes=st.just(torch.float64), layouts={torch.sparse_bsr}, requires_grad=True),
    jagged_tensors(holes=False, transposed=True),
)
def test_arguments_narrow_and_widen(wide, blocks, jagged):
    assert (wide.dtype, wide.device.type) == (torch.float8_e5m2, "meta")
    assert (blocks.dtype, blocks.layout, blocks.requires_grad) == (
        torch.float64,
        torch.sparse_bsr,
        True,
    )
    assert (jagged.lengths(), jagged._ragged_idx) == (None, 2)


@pytest.mark.parametrize(
    "make",
    [lambda: tensors(dtypes="float32"), lambda: tensors(min_dims=4), lambda: inputs_for(nn.ReLU())],
)
def test_bad_arguments_are_refused(make):
    with pytest.raises(InvalidArgument):
        make()


def test_a_seed_replays_whatever_torchs_own_random_state_is():
    def drawn():
        found = []

        @seed(1)
        @settings(max_examples=15, database=None, deadline=None)
        @given(modules() | fx_graphs())
        def collect(module):
            found.append(
                pickle.dumps({name: value.tolist() for name, value in module.state_dict().items()})
            )

        collect()
        return found

    first = drawn()
    torch.rand(1)
    assert drawn() == first


def test_a_checks_time_does_not_count_against_the_default_deadline(
    pytester, run_plain, monkeypatch
):
    # Hypothesis drops the deadline in CI; coverage would make a measured one meaningless.
    for name in (
        "CI",
        "GITHUB_ACTIONS",
        "__TOX_ENVIRONMENT_VARIABLE_ORIGINAL_CI",
        "COVERAGE_PROCESS_CONFIG",
    ):
        monkeypatch.delenv(name, raising=False)
    pytester.makepyfile(suite("default_deadline"))
    run_plain().assert_outcomes(passed=1)
