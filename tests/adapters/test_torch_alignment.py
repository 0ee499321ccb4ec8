"""Weights that are mapped from a file start at odd addresses, and a copy's don't."""

import pytest
import torch
from support import EIGHT, Drops, check, noted, where
from torch import nn


def mapped(values, offset=8):
    storage = torch.UntypedStorage(values.nbytes + offset)[offset:]
    return torch.empty(0).set_(storage, 0, values.shape).copy_(values)


def model(offset=8, **more):
    weight = mapped(torch.ones(4), offset)
    return Drops(weight=nn.Parameter(weight), tail=weight[2:], **more)


def total(obj):
    """Rounds by the address on any processor, as real math libraries do only on some."""
    assert obj.tail.data_ptr() % 64 == obj.weight.data_ptr() % 64 + 8
    return obj.weight.sum() * (1 + 2e-7 * bool(obj.weight.data_ptr() % 64))


def train(obj):
    (loss := total(obj)).backward()
    obj.weight.data -= 1
    return loss


@pytest.mark.parametrize("use", [total, train])
@pytest.mark.parametrize("serializers", [EIGHT, "torch_save", "deepcopy"])
def test_rounding_that_alignment_explains_is_a_note(use, serializers):
    obj = model()
    address = obj.weight.data_ptr()
    assert ("layout", "use(obj)") in noted(check(obj, serializers, use=use))
    assert obj.weight.data_ptr() == address


@pytest.mark.parametrize("serializers", ["pickle5", "torch_save", "deepcopy"])
def test_the_copy_that_is_returned_is_not_the_one_that_was_aligned_and_used(roundtrip, serializers):
    copy = roundtrip(model(), serializers=serializers, use=train)
    assert copy.weight.tolist() == [1.0] * 4
    assert copy.weight.grad is None
    assert copy.weight.data_ptr() % 64 == 0


def test_it_fails_under_strict_and_is_not_said_without_cause():
    assert where(check(model(), use=total, strict="layout").findings) == [("mismatch", "use(obj)")]
    assert "aligned" not in str(check(model(offset=64), use=total))
    assert "aligned" not in str(check(model(), use=lambda obj: obj.weight.sum()))


def test_a_loss_that_is_just_as_small_still_fails():
    def use(obj):
        return total(obj) + 1e-6 * hasattr(obj, "lost")

    assert where(check(model(lost=1), ignore="lost", use=use).findings) == [("use", "use(obj)")]


def test_one_serializer_does_not_excuse_another():
    class ByProtocol(Drops):
        def __reduce_ex__(self, protocol):
            return Drops, (), vars(self) | {"bias": 2e-6 * (protocol == 4)}

    obj = ByProtocol(**vars(model()), bias=0.0)
    report = check(
        [obj], "pickle4,pickle5", compare="use", use=lambda box: total(box[0]) + box[0].bias
    )
    assert [finding.serializer for finding in report.findings] == ["pickle4"]


def test_a_pretrained_model(tmp_path):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 96, "intermediate_size": 64, "vocab_size": 9, "num_hidden_layers": 1}
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(tmp_path)
    loaded = transformers.AutoModel.from_pretrained(tmp_path)
    assert check(loaded, use=lambda each: each(torch.tensor([[1, 2, 3]]))).ok
