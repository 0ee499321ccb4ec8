"""Time a full check beside its baselines, in turn and in one run: `python benchmarks/run.py`."""

import gc
import os
import pickle
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import dill
import pretrained
import psutil
import torch
import training
from deepdiff import DeepDiff
from real_objects import OBJECTS, llama, predict
from torch import nn

from pytest_roundtrip import RoundtripError, assert_resumes, assert_roundtrip

HERE = Path(__file__).parent
Measure = Callable[[], float]
# Each is the name of a function here.
GROUPS = (
    "real", "modules", "records", "sets", "guard", "new_process", "warm_imports", "scan", "weights",
    "resuming", "restarts", "long_runs", "memory", "startup",
)  # fmt: skip


def bare(obj: Any, compare: Callable[[Any, Any], object] | None = None) -> None:
    for dumps in pretrained.DUMPS:
        copy = (dill.loads if dumps is dill.dumps else pickle.loads)(dumps(obj))
        if compare:
            compare(obj, copy)


def assert_close(module: Any, copy: Any) -> None:
    torch.testing.assert_close(copy.state_dict(), module.state_dict(), rtol=0, atol=0)


def timed(work: Callable[..., object], *args: object, **options: Any) -> Measure:
    def measure() -> float:
        start = time.perf_counter()
        work(*args, **options)
        return time.perf_counter() - start

    return measure


def row(
    load: str, measure: Measure, baselines: dict[str, Measure], rounds: int, unit: str = "ms"
) -> None:
    """In each round every contender runs once."""
    contenders = [measure, *baselines.values()]
    samples = []
    for number in range(rounds + 1):
        order = contenders if number % 2 else contenders[::-1]
        results = {contender: contender() for contender in order}
        samples.append([results[contender] for contender in contenders])
    del samples[0]  # warms up
    for column, name in enumerate(baselines, 1):
        show(load, name, [(sample[0], sample[column]) for sample in samples], unit)


def show(load: str, baseline: str, pairs: list[tuple[float, float]], unit: str = "ms") -> None:
    """Print the medians of the rounds, and the middle half of their ratios."""
    scale = 1000 if unit == "ms" else 1
    ours, theirs = (statistics.median(side) * scale for side in zip(*pairs, strict=True))
    low, ratio, high = statistics.quantiles([a / b for a, b in pairs], method="inclusive")
    print(
        f"| {load} | {ours:,.1f} {unit} | {baseline} | {theirs:,.1f} {unit} "
        f"| {ratio:#.3g} | {low:#.3g}-{high:#.3g} |",
        flush=True,
    )


def modules() -> None:
    for load, module, rounds in (
        ("`nn.Linear(8, 8)`", nn.Linear(8, 8), 300),
        ("`nn.Transformer(64, 4, 3, 3, 128)`", nn.Transformer(64, 4, 3, 3, 128), 21),
        ("a module with 32 MB of weights", nn.Linear(2896, 2896), 11),
    ):
        baselines = {
            "bare": timed(bare, module),
            "`assert_close` loop": timed(bare, module, assert_close),
        }
        row(load, timed(assert_roundtrip, module), baselines, rounds)


def forked(obj: Any) -> None:
    """The cheapest loop that survives a crash."""
    if (pid := os.fork()) == 0:
        gc.freeze()
        torch.set_num_threads(1)
        bare(obj)
        os._exit(0)
    if os.waitpid(pid, 0)[1]:
        sys.exit("the bare round trips failed")


def real() -> None:
    for load, build in OBJECTS.items():
        obj = build()
        bare(obj)  # so that both sides start with the libraries' own caches filled
        row(load, timed(assert_roundtrip, obj), {"forked": timed(forked, obj)}, 40)
    model = llama()
    check = timed(assert_roundtrip, model, use=predict)
    row("the Llama, with `use`", check, {"forked": timed(forked, model)}, 40)


def warm_imports() -> None:
    times = [map(float, _python("real_objects.py").split()) for _ in range(3)]
    pairs = [(second, first) for first, second in times]
    show("a second `new_process` check of the Llama", "the first", pairs)


class Node:
    pass


class Chain:
    """Its copy's set has another order, so the members have to be matched by their links."""

    def __init__(self, size: int) -> None:
        nodes = [Node() for _ in range(size)]
        for node, following in zip(nodes, [*nodes[1:], None], strict=True):
            vars(node)["next"] = following
        self.size, self.nodes = size, set(nodes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Chain, (self.size,)


def sets() -> None:
    small, large = (
        timed(assert_roundtrip, Chain(n), serializers="pickle5") for n in (3000, 30_000)
    )
    row("a set of 30,000 linked nodes, `pickle5`", large, {"one of 3,000": small}, 3)


def scan() -> None:
    for package, suite in (
        ("sympy", "sympy.core.tests.test_match"),
        ("networkx", "networkx.algorithms.shortest_paths.tests"),
        ("parsimonious", "parsimonious.tests.test_grammar"),  # many small shapes
    ):
        command = [sys.executable, "-m", "pytest", "-q", "-c", os.devnull, "--pyargs", suite]
        run = partial(subprocess.run, capture_output=True, check=False, cwd=tempfile.gettempdir())
        scanned = timed(run, [*command, f"--roundtrip-scan={package}"])
        row(f"a scan of `{suite}`", scanned, {"the suite alone": timed(run, command)}, 5)


def records() -> None:
    for count, rounds in ((5_000, 5), (50_000, 3)):
        data = [
            {"id": i, "name": f"n{i}", "score": i / 4, "tags": ["a", "b"]} for i in range(count)
        ]
        baselines = {"bare": timed(bare, data)}
        if count == 5_000:
            baselines["bare plus DeepDiff"] = timed(bare, data, DeepDiff)
        row(f"{count:,} small dict records", timed(assert_roundtrip, data), baselines, rounds)


def _python(*args: str, cwd: Path | str = HERE) -> str:
    return subprocess.run(
        [sys.executable, *args], cwd=cwd, check=True, capture_output=True, text=True
    ).stdout


def guard() -> None:
    def per_object(selection: str) -> float:
        output = _python("guarded.py", selection)
        return float(re.findall(r"seconds per object: (\S+)", output)[0])

    baselines: dict[str, Measure] = {
        "eight tests under pytest-forked": partial(per_object, "test_forked")
    }
    row(
        "a small module with its own `__getstate__`",
        partial(per_object, "test_guarded"),
        baselines,
        5,
    )


def new_process() -> None:
    baselines = {"starting Python and importing torch": timed(_python, "-c", "import torch")}
    check = timed(assert_roundtrip, nn.Linear(8, 8), new_process=True)
    row("`nn.Linear(8, 8)`, `new_process`", check, baselines, 9)

    def without_a_pause() -> float:
        check()  # uses up the processes that the worker forked while it was idle
        return statistics.mean(check() for _ in range(5))

    row("the same, in a loop with no pause", without_a_pause, baselines, 9)


def memory() -> None:
    def peak(how: str) -> float:
        return float(_python("peak_memory.py", how))

    row(
        "1 GB of weights, `pickle5`: peak memory",
        partial(peak, "check"),
        {"bare": partial(peak, "bare")},
        3,
        "MB",
    )


def peak_with_children(*args: str) -> float:
    """Sample the memory of a script and its children, in MB. A shared page counts once."""
    script, peak = psutil.Popen([sys.executable, *args], cwd=HERE, stderr=subprocess.DEVNULL), 0
    while script.poll() is None:
        with suppress(psutil.Error):
            tree = [script, *script.children(recursive=True)]
            peak = max(peak, sum(each.memory_full_info().pss for each in tree))
        time.sleep(0.02)
    if script.returncode:
        sys.exit(f"{args} failed")
    return peak / 2**20


def weights() -> None:
    model, load = pretrained.load(), "all-MiniLM-L6-v2, with `use`"
    baselines = {"bare, with the calls": timed(pretrained.bare, model)}
    row(load, timed(pretrained.check, model), baselines, 9)
    use = pretrained.embed_with_a_graph
    baselines = {"bare, with the calls": timed(pretrained.bare, model, use)}
    row("the same, where `use` builds a graph", timed(pretrained.check, model, use), baselines, 9)
    peak = partial(partial, peak_with_children, "pretrained.py")
    row(f"{load}: peak memory of all processes", peak("check"), {"bare": peak("bare")}, 3, "MB")


def resuming() -> None:
    def torchrun() -> None:
        with tempfile.TemporaryDirectory() as folder:
            launch = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
            _python(*launch, "training.py", folder)

    def watched_step() -> float:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "time")
            with suppress(RoundtripError):  # the resumed run doesn't train
                assert_resumes(partial(training.timed_program, output=output))
            return float(output.read_text())

    row(
        "a second `resumes` of a Lightning program",
        timed(assert_resumes, training.lightning_program),
        {"starting Python and importing Lightning": timed(_python, "-c", "import lightning")},
        3,
    )
    row(
        "a second `resumes` of FSDP2 on two ranks",
        timed(assert_resumes, training.sharded_program, ranks=2),
        {"one `torchrun` of it": timed(torchrun)},
        3,
    )
    unwatched = {"the same step in no check": training.seconds_per_step}
    row("a watched step of a small transformer", watched_step, unwatched, 7)


def restarts() -> None:
    check = (
        "import training, pytest_roundtrip as p; p.assert_restarts(training.transformers_program)"
    )
    cold_start = timed(_python, "-c", "from transformers import GPT2LMHeadModel, Trainer")
    load = "a first `restarts` of transformers' Trainer, with 45 kills"
    row(load, timed(_python, "-c", check), {"starting Python and its imports": cold_start}, 3)


def long_runs() -> None:
    def check(program: Any, size: int) -> None:
        with suppress(RoundtripError):
            assert_resumes(partial(program, size=size))

    for load, program, size in (
        ("`resumes` with a lost buffer of 20,000 items", training.loses_a_buffer, 20_000),
        ("`resumes` with 10,000 checkpoints", training.saves_often, 10_000),
    ):
        tenth = {f"one of {size // 10:,}": timed(check, program, size // 10)}
        row(load, timed(check, program, size), tenth, 2)


def startup() -> None:
    with tempfile.TemporaryDirectory() as suite:
        Path(suite, "test_nothing.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
        # Without the other plugins here, whose time would flatter the ratio.
        others = [f"-pno:{e.name}" for e in entry_points(group="pytest11") if e.name != "roundtrip"]
        run = partial(timed, _python, "-m", "pytest", "-q", *others, cwd=suite)
        row(
            "starting pytest on another suite",
            run(),
            {"without the plugin": run("-pno:roundtrip")},
            60,
        )


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"unknown group {min(unknown)!r}; choose from {', '.join(GROUPS)}")
    print(
        f"Python {platform.python_version()}, torch {torch.__version__}, {os.cpu_count()} cores\n"
    )
    print("| Load | Check | Baseline | Its cost | Ratio | Spread |\n|---|--:|---|--:|--:|--:|")
    for name in sys.argv[1:] or GROUPS:
        # What one group imports, patches or allocates would slow the next.
        code = f"import run; run.{name}()"
        subprocess.run([sys.executable, "-Wignore", "-c", code], cwd=HERE, check=True)
