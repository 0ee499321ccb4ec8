import pytest
import tensordict
import torch
import torchmetrics
import transformers
from support import EIGHT, check, only, planted

WIDE = [*EIGHT, "torch_save"]


@tensordict.tensorclass
class Batch:
    image: torch.Tensor
    label: str


def data():
    return tensordict.TensorDict(
        {"a": torch.ones(2), "next": {"b": torch.zeros(2)}, "name": "x"}, [2]
    )


def metrics():
    collection = torchmetrics.MetricCollection(
        [torchmetrics.Accuracy("binary"), torchmetrics.AUROC("binary")]
    )
    collection.update(torch.rand(4), torch.tensor([0, 1, 0, 1]))
    return collection


def gpt2():
    return transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=9, n_embd=4, n_layer=1, n_head=2)
    )


@pytest.mark.parametrize(
    ("build", "use"),
    [
        (data, lambda d: d["a"] + 1),
        (lambda: data().lock_(), lambda d: d.flatten_keys()),
        (lambda: Batch(torch.ones(2), "a", batch_size=[2]), lambda batch: batch[0]),
        (metrics, lambda collection: collection.compute()),
        (gpt2, lambda model: model(torch.tensor([[1, 2]]))),
    ],
)
def test_healthy_objects_pass(build, use):
    report = check(build(), WIDE, use=use)
    assert report.ok, str(report)


def test_planted_changes_have_the_paths_that_users_type():
    assert (
        only(planted(data(), lambda d: d["next", "b"].add_(1) is None or None)).path
        == "obj['next']['b']"
    )
    batch = Batch(torch.ones(2), "a", batch_size=[2])
    assert only(planted(batch, lambda b: b.zero_())).path == "obj.image"
    untied = planted(
        gpt2(), lambda m: setattr(m.lm_head, "weight", torch.nn.Parameter(m.lm_head.weight.clone()))
    )
    assert "lm_head.weight" in str(untied)
