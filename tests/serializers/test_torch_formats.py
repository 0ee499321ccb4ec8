"""Each format passes a healthy object, and catches a real fault."""

import multiprocessing
import sys
import tempfile
import threading

import numpy as np
import psutil
import pytest
import torch
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge
from sklearn.svm import SVC
from support import Box, Drops, check, noted, only, planted, suite, topics
from support.datasets import ForWorkers, Rows, first
from torch import nn
from torchmetrics import MeanMetric
from transformers import GPT2Config, GPT2LMHeadModel

from pytest_roundtrip import Serializer, assert_roundtrip, assert_unsupported, register_serializer
from pytest_roundtrip._serializers import registry

pytestmark = pytest.mark.filterwarnings("ignore")
CHECKPOINTS = pytest.mark.parametrize("name", ["state_dict", "safetensors"])
SPAWN = multiprocessing.get_context("spawn")


class Net(nn.Module):
    def __init__(self, **extras):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2)
        self.last.weight = self.first.weight
        self.register_buffer("mask", torch.ones(2), persistent=False)
        for name, value in extras.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.last(self.norm(self.first(x))) * self.mask


def predict(model):
    return model(torch.eye(2))


@CHECKPOINTS
@pytest.mark.parametrize("new_process", [False, True])
def test_a_trained_model_resumes_with_its_mode_and_tied_weights(name, new_process):
    predict(model := Net())
    copy = assert_roundtrip(
        model.eval(), serializers=name, fresh=Net, use=predict, new_process=new_process
    )
    assert (copy.training, copy.norm.training) == (False, False)
    assert copy.last.weight is copy.first.weight


@CHECKPOINTS
def test_a_frozen_part_fails_only_if_use_shows_it_to_thaw(name):
    def frozen():
        (model := Net()).norm.eval()
        return model

    thawed = check(frozen(), name, fresh=Net, use=predict)
    assert [f.path for f in thawed.findings] == ["obj.norm.training", "use(obj)"]
    unseen = check(frozen(), name, fresh=Net, use=lambda model: model.first.weight)
    assert (unseen.ok, [note.topic for note in unseen.notes]) == (True, ["bookkeeping"])
    again = check(frozen(), name, fresh=frozen, use=predict)
    assert (again.findings, again.notes) == ([], [])


@CHECKPOINTS
def test_a_model_that_is_built_on_the_meta_device_is_assigned_to(name):
    def build(device, persistent=True):
        model = nn.Linear(2, 2, device=device)
        model.register_buffer("scale", torch.ones(2, device=device), persistent)
        return model

    assert check(build("cpu"), name, fresh=lambda: build("meta"), use=lambda m: m(m.scale)).ok
    lost = check(build("cpu", False), name, fresh=lambda: build("meta", False))
    assert only(lost).path == "obj.scale"


def test_weights_may_be_a_mapping_of_tensors():
    weights = {"w": torch.ones(2), "more": {"b": torch.zeros(1)}, "epoch": 3}
    assert planted(weights, lambda copy: copy.update(epoch=0), compare="weights").ok
    changed = planted(weights, lambda copy: copy["more"].update(b=torch.ones(1)), compare="weights")
    assert only(changed).path == "obj['more']['b']"


@CHECKPOINTS
def test_what_a_checkpoint_loses_is_found_with_advice_that_fits(name):
    counted = check(Net(steps=3), name, fresh=lambda: Net(steps=0))
    assert (only(counted).path, "get_extra_state" in str(counted)) == ("obj.steps", True)
    random = check(Net(noise=torch.rand(2)), name, fresh=lambda: Net(noise=torch.rand(2)))
    assert (only(random).path, "register_buffer" in str(random)) == ("obj.noise", True)

    def untied():
        (model := Net()).last.weight = nn.Parameter(torch.ones(2, 2))
        return model

    expected = "sharing" if name == "state_dict" else "Missing key(s)"
    assert expected in only(check(Net(), name, fresh=untied)).message


def test_fresh_may_share_its_inputs_and_order_its_dicts_otherwise():
    config = Box(sizes=[2])
    model = Net(config=config, table={"a": 1, "b": 2})
    report = check(model, "state_dict", fresh=lambda: Net(config=config, table={"b": 2, "a": 1}))
    assert noted(report) == {("layout", "obj.table")}
    assert "returned the original" in only(check(model, "state_dict", fresh=lambda: model)).message


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.LazyLinear(2),
        lambda: nn.utils.spectral_norm(nn.Linear(2, 2)),
        lambda: nn.utils.weight_norm(nn.Linear(2, 2)),
    ],
)
def test_what_a_modules_next_call_rebuilds_is_no_loss(build):
    predict(model := build())
    report = check(model, "state_dict", fresh=build, use=predict)
    assert report.ok, str(report)


def test_a_metric_loses_its_update_count_and_its_cache_does_not_count():
    def build():
        (metric := MeanMetric()).persistent(True)
        return metric

    (metric := build()).update(1.0)
    metric.compute()
    assert only(check(metric, "state_dict", fresh=build)).path == "obj._update_count"


def training():
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    return {
        "model": model,
        "optimizer": optimizer,
        "scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 1),
    }


def step(run):
    run["optimizer"].zero_grad()
    predict(run["model"]).square().sum().backward()
    run["optimizer"].step()
    run["scheduler"].step()
    return list(run["model"].parameters())


def test_training_resumes_only_if_the_optimizer_does():
    step(run := training())
    report = check(run, "state_dict", fresh=training, use=step)
    assert report.ok, str(report)

    def forgetful():
        (new := training())["optimizer"].load_state_dict = lambda _: None
        return new

    assert "use" in {f.kind for f in check(run, "state_dict", fresh=forgetful, use=step).findings}


@pytest.mark.parametrize(
    ("obj", "options", "message"),
    [
        (Net(), {"serializers": "state_dict"}, "needs fresh="),
        ({"a": 1}, {"serializers": "safetensors", "fresh": dict}, r"obj\['a'\] is a int"),
        (training(), {"serializers": "safetensors", "fresh": training}, "Adam has other values"),
        (Net(), {"serializers": "torch_jit"}, "takes a ScriptModule"),
        (Net(), {"serializers": "torch_export"}, "takes an ExportedProgram"),
        ([], {"compare": "weights"}, "needs a module"),
        ([], {"compare": "use"}, "needs use="),
        ([], {"serializers": [Serializer("dill", id, id)]}, "already taken"),
        (
            [],
            {"serializers": [Serializer("a", id, id), Serializer("A", id, str)]},
            "two serializers",
        ),
    ],
)
def test_what_a_format_cannot_take_is_a_clear_error(obj, options, message):
    with pytest.raises(ValueError, match=message):
        assert_roundtrip(obj, **options)


def test_a_missing_library_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "joblib", None)
    monkeypatch.delitem(registry._made, "joblib", raising=False)
    with pytest.raises(ValueError, match="pip install joblib"):
        check([], "joblib")
    register_serializer("joblib", repr, eval)
    assert check([], "joblib").ok


def test_joblib_keeps_an_estimator_and_may_split_an_array():
    data = load_iris(return_X_y=True)
    assert check(Ridge().fit(*data), "joblib", use=lambda model: model.predict(data[0])).ok
    assert topics(check([data[0], data[0]], "joblib")) == {"storage"}
    assert only(check(Drops(lost=np.ones(2)), "joblib")).path == "obj.lost"


def test_read_only_buffers_break_code_that_writes_to_its_arrays():
    x, y = load_iris(return_X_y=True)
    assert check(Ridge().fit(x, y), "pickle5_readonly", use=lambda model: model.predict(x)).ok
    fitted = SVC(probability=True).fit(x, y)
    assert (
        "read-only"
        in only(check(fitted, "pickle5_readonly", use=lambda m: m.predict_proba(x))).message
    )
    assert check(fitted, "pickle5_oob", use=lambda model: model.predict_proba(x)).ok


def test_an_exported_program_and_a_script_module_load_and_lose_a_python_attribute():
    program = torch.export.export(Net().eval(), (torch.eye(2),))
    report = check(program, "torch_export", use=lambda each: predict(each.module()))
    assert report.ok, str(report)
    scripted = torch.jit.script(Net().eval())
    assert check(scripted, "torch_jit", use=predict).ok
    for obj, name in ((program, "torch_export"), (scripted, "torch_jit")):
        vars(obj)["unit"] = "m"
        assert only(check(obj, name)).path == "obj.unit"
        assert check(obj, name, compare="weights").ok


def test_save_pretrained_as_an_inline_serializer(tmp_path):
    def save(model):
        model.save_pretrained(folder := tempfile.mkdtemp(dir=tmp_path))
        return folder

    def halved(folder):
        return GPT2LMHeadModel.from_pretrained(folder).half().float()

    config = GPT2Config(vocab_size=8, n_embd=4, n_layer=1, n_head=1, n_positions=4)
    model, options = (
        GPT2LMHeadModel(config).eval(),
        {"use": lambda m: m(torch.tensor([[1]])).logits},
    )
    whole, lossy = (
        Serializer("hub", save, GPT2LMHeadModel.from_pretrained),
        Serializer("hub", save, halved),
    )
    assert check(model, [whole], compare="weights", **options).ok
    assert check(model, [lossy], compare="weights").findings[0].path == "obj.transformer.wte.weight"
    assert only(check(model, [lossy], compare="use", **options)).path == "use(obj)"


def test_spawn_uses_the_copy_in_a_worker_and_leaves_nothing_behind():
    def in_worker(_):
        return multiprocessing.parent_process() is None

    dataset = Rows()
    assert check(dataset, "spawn", use=first).ok
    before = psutil.Process().num_fds()
    copy = assert_roundtrip(dataset, serializers="spawn", use=first, strict="all")
    assert (dataset.rows[0], copy.rows[0], dataset.rows.is_shared()) == (2, 1, False)
    del copy
    assert psutil.Process().num_fds() == before
    assert only(check([], "spawn", use=in_worker)).message == "True became False (in the worker)"
    assert only(check(ForWorkers(stacked=True), "spawn")).path == "obj.stacked"
    assert_unsupported(threading.Lock(), serializers="spawn,joblib")


def test_formats_work_with_the_marker_the_flags_and_the_report(pytester, run_both):
    pytester.makepyfile(suite("formats"))
    result = run_both("--roundtrip-report=report.json", "--roundtrip-devices=cpu")
    result.assert_outcomes(passed=4, xfailed=1)
    assert '"as_json": "xfailed"' in (pytester.path / "report.json").read_text()
