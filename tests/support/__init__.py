"""Helpers and sample classes. They are importable, so every serializer can find them."""

import gc
import itertools
import os
import pickle
import re
from pathlib import Path

from pytest_roundtrip import RoundtripError, Serializer, assert_roundtrip, roundtrip_report

# Tests name their serializers, so that a run with --roundtrip-protocols doesn't change answers.
PICKLES = [f"pickle{protocol}" for protocol in range(6)]
EIGHT = [*PICKLES, "dill", "cloudpickle"]
_numbers = itertools.count()
_plant = []
_forks = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_parent=lambda: _forks.append(1))


class Box:
    def __init__(self, /, **fields):
        vars(self).update(fields)


class Drops(Box):
    """Leaves out the attributes whose names end in `lost`."""

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if not name.endswith("lost")}


class Opens(Box):
    def open(self):
        self.cursor = (n for n in "a")


class OpensWhenPrinted(Opens):
    def __repr__(self):
        self.open()
        return "opened"


def check(obj, serializers="pickle5", **options):
    return roundtrip_report(obj, serializers=serializers, **options)


def where(findings):
    return [(finding.kind, finding.path) for finding in findings]


def faults(report):
    """Return the kind and the path of each finding."""
    return where(report.findings)


def kinds(report):
    return {finding.serializer: finding.kind for finding in reversed(report.findings)}


def only(report):
    assert len(report.findings) == 1, str(report)
    return report.findings[0]


def topics(report):
    assert report.ok, str(report)
    return {note.topic for note in report.notes}


def serializer(dumps, loads):
    return Serializer(f"custom{next(_numbers)}", dumps, loads)


def own_children():
    """Without the helpers that `multiprocessing` and the training checks start for other tests."""
    import psutil

    children = psutil.Process().children()
    is_zombie = psutil.STATUS_ZOMBIE.__eq__
    return [
        c
        for c in children
        if is_zombie(c.status()) or not re.search("multiprocessing|rmtree", " ".join(c.cmdline()))
    ]


def count_forks():
    """Return a list that gets an item for each later fork of this process."""
    _forks.clear()
    return _forks


def suite(name):
    """The source of a file in tests/suites, for `pytester`."""
    return (Path(__file__).parents[1] / "suites" / f"{name}.py").read_text("utf-8")


def noted(report):
    assert report.ok, str(report)
    return {(note.topic, note.path) for note in report.notes}


def _load_and_damage(data):
    damage, loads = _plant[-1][:2]
    copy = loads(data)
    replacement = damage(copy)
    return copy if replacement is None else replacement


_PLANTING = serializer(lambda obj: _plant[-1][2](obj), _load_and_damage)


class AsIs:
    """A serializer for planting, where the real ones refuse."""

    dumps = loads = staticmethod(id)


def in_place(change):
    return lambda obj: (change(obj), None)[1]


def planted(obj, damage, through=pickle, **options):
    """Check with a serializer that calls `damage(copy)`, which may return a replacement."""
    _plant.append((damage, through.loads, through.dumps))
    try:
        return check(obj, _PLANTING, **options)
    finally:
        _plant.pop()


def found(obj, serializers="pickle5", **options):
    """Through the call that also makes a copy in this process."""
    try:
        assert_roundtrip(obj, serializers=serializers, **options)
    except RoundtripError as error:
        return {(finding.kind, finding.path) for finding in error.report.findings}
    finally:
        gc.collect()
    return set()
