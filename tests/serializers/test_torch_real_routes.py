"""The same objects go through the plugin and through the real route, and the two must agree."""

import io
import multiprocessing
import multiprocessing.forkserver
import pickle
import random
import threading
import traceback

import cloudpickle
import joblib
import numpy as np
import pytest
import torch
from safetensors.torch import load_model, save_model
from support import Box, Drops, check, noted
from support import datasets as d
from torch import nn
from torch.utils.data import DataLoader

from pytest_roundtrip import Serializer

pytestmark = pytest.mark.filterwarnings("ignore")
SPAWN = multiprocessing.get_context("spawn")


def agree(objects, serializers, route, use, **options):
    """`route` gives a real copy. The objects must hold both healthy and faulty ones."""
    real = {}
    for name, make in objects.items():
        try:
            real[name] = str(use(route(obj := make()))) == str(use(obj))
        except Exception:
            real[name] = False
    fresh = options.pop("fresh", lambda _: None)
    plugin = {
        name: check(make(), serializers, use=use, fresh=fresh(make), **options).ok
        for name, make in objects.items()
    }
    assert plugin == real
    assert set(real.values()) == {True, False}


GENERAL = {
    "tensor": lambda: Box(value=torch.ones(2)),
    "array": lambda: Box(value=np.ones(2)),
    "non-leaf tensor": lambda: Box(value=(torch.ones(1, requires_grad=True) * 2)),
    "lambda": lambda: Box(value=1, key=lambda: 0),
    "lock": lambda: Box(value=1, lock=threading.Lock()),
    "process lock": lambda: Box(value=1, lock=SPAWN.Lock()),
    "loses": lambda: Drops(value=1, lost=2),
}


def contents(box):
    return sorted(vars(box)), box.value if type(box.value) is int else box.value.tolist()


def through_a_queue(obj):
    queue = SPAWN.SimpleQueue()
    queue.put(obj)
    return queue.get()


def through_a_file(save, load):
    return lambda obj: load(io.BytesIO((save(obj, file := io.BytesIO()), file.getvalue())[1]))


@pytest.mark.parametrize(
    ("serializers", "route"),
    [
        ("pickle4", through_a_file(pickle.dump, pickle.load)),
        ("cloudpickle", through_a_file(cloudpickle.dump, cloudpickle.load)),
        ("pickle4,spawn", through_a_queue),
        ("joblib", through_a_file(joblib.dump, joblib.load)),
        ("torch_save", through_a_file(torch.save, lambda f: torch.load(f, weights_only=False))),
    ],
)
def test_a_general_route(serializers, route):
    agree(GENERAL, serializers, route, contents)


def test_weights_only():
    objects = {"tensors": lambda: [torch.ones(1)], "array": lambda: [np.ones(1)]}
    agree(objects, "torch_weights_only", through_a_file(torch.save, torch.load), len)


ARRAYS = {
    "dense": lambda: np.zeros(4),
    "strided": lambda: np.zeros(8)[::2],
    "dates": lambda: np.zeros(4, "datetime64[s]"),
    "objects": lambda: np.zeros(4, object),
}


def write(array):
    array[0] = array[1]
    return array.tolist()


def test_read_only_buffers():
    def route(obj):  # as Ray's object store does it
        data = pickle.dumps(obj, 5, buffer_callback=(buffers := []).append)
        return pickle.loads(data, buffers=[buffer.raw().tobytes() for buffer in buffers])

    agree(ARRAYS, "pickle5_readonly", route, write)


def test_the_manuals_recipe_for_a_memory_map(tmp_path):
    def save(obj):
        return joblib.dump(obj, tmp_path / f"{random.SystemRandom().random()}")[0]

    mapped = Serializer("mapped", save, lambda path: joblib.load(path, mmap_mode="r"))
    agree(ARRAYS, [mapped], lambda obj: mapped.loads(save(obj)), write, compare="use")
    assert check(ARRAYS["strided"](), "pickle5_readonly", use=write).ok  # why it needs its own


def module(**parts):
    made = nn.Module()
    for name, part in parts.items():
        setattr(made, name, part)
    return made


def tied():
    made = module(first=nn.Linear(2, 2), last=nn.Linear(2, 2))
    made.last.weight = made.first.weight
    return made


MODULES = {
    "norm": lambda: nn.BatchNorm1d(2),
    "tied": tied,
    "empty": lambda: module(none=nn.Parameter(torch.ones(0))),
    "transposed": lambda: module(weight=nn.Parameter(torch.rand(2, 3).t())),
    "slices": lambda: module(
        **dict(zip("qk", map(nn.Parameter, torch.rand(4).chunk(2)), strict=True))
    ),
    "versioned": lambda: torch.ao.quantization.MinMaxObserver(eps=2**-12),
    "unregistered": lambda: module(noise=torch.rand(2)),
}


def tensors(model):
    plain = [value for value in vars(model).values() if torch.is_tensor(value)]
    return [each.tolist() for each in (*model.state_dict().values(), *plain)]


@pytest.mark.parametrize(
    ("name", "save", "load"),
    [
        ("safetensors", save_model, load_model),
        (
            "state_dict",
            lambda model, path: torch.save(model.state_dict(), path),
            lambda model, path: model.load_state_dict(torch.load(path, weights_only=True)),
        ),
    ],
)
def test_a_checkpoint(tmp_path, name, save, load):
    def labelled(key):
        return lambda: (made := MODULES[key](), vars(made).update(key=key))[0]

    def route(model):
        save(model, path := str(tmp_path / model.key))
        load(copy := labelled(model.key)(), path)
        return copy

    agree({key: labelled(key) for key in MODULES}, name, route, tensors, fresh=lambda make: make)


class Scales(nn.Module):
    def forward(self, x):
        return x * 2


@pytest.mark.parametrize("name", ["torch_export", "torch_jit"])
def test_an_exported_file(name):
    def build(**attributes):
        if name == "torch_jit":
            made = torch.jit.trace(Scales(), torch.ones(2))
        else:
            made = torch.export.export(Scales(), (torch.ones(2),))
        vars(made).update(attributes)
        return made

    library = torch.jit if name == "torch_jit" else torch.export
    objects = {"plain": build, "with an attribute": lambda: build(unit="m")}
    agree(objects, name, through_a_file(library.save, library.load), lambda o: hasattr(o, "unit"))


@pytest.fixture(autouse=True)
def no_fork_server_is_left():
    yield
    # A loader that raised keeps its workers, and the server waits for the last of them.
    for worker in multiprocessing.active_children():
        worker.terminate()
        worker.join()
    multiprocessing.forkserver._forkserver._stop()  # too many descriptors leave it a zombie


def loads_in(method, dataset):
    try:
        # With a timeout, the loader would wait all of it before it noticed a dead worker.
        loader = DataLoader(dataset, num_workers=2, multiprocessing_context=method)
        return [row.item() for row in loader]
    except Exception as error:
        # A worker's error holds the loader in a cycle. If the collector frees that, a queue's
        # thread closes its descriptors a second time, when they may belong to a later test.
        traceback.clear_frames(error.__traceback__)
        return None


@pytest.mark.slow
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_data_loaders_workers(method):
    healthy = [d.Rows(count=SPAWN.Value("i"), lock=SPAWN.Lock()), d.Rows(count=SPAWN.RawValue("i"))]
    faulty = [d.Rows(lock=threading.Lock()), d.Sharded(), d.Rows(generator=torch.Generator())]
    faulty.append(d.Rows(count=multiprocessing.get_context("fork").Value("i")))
    kinds = [
        [f.kind for f in check(each, "spawn", use=d.first).findings] for each in healthy + faulty
    ]
    assert kinds == [[], [], ["dump"], ["use"], ["load"], ["dump"]]
    assert loads_in(method, torch.utils.data.ConcatDataset(healthy))
    assert [loads_in(method, each) for each in faulty] == [None] * 4


@pytest.mark.slow
def test_a_fork_servers_limit_and_repeated_numbers():
    for count, loads in ((244, True), (245, False)):
        dataset = d.Rows(more=[torch.ones(1) for _ in range(count)])
        assert noted(check(dataset, "spawn")) == (set() if loads else {("size", "obj")})
        assert bool(loads_in("forkserver", dataset)) == loads
    for cls, repeats in ((d.Noisy, True), (d.Reseeded, False)):
        report = check(cls(random.Random(0)), "spawn", use=d.first)
        assert noted(report) == ({("repeats", "obj.generator")} if repeats else set())
        assert len(set(loads_in("fork", cls(random.Random(0))))) == (1 if repeats else 2)
