"""The guard changes nothing for a healthy hook, and no earlier check changes the guard."""

import collections.abc
import copyreg
import fractions
import functools
import multiprocessing
import os
import pathlib
import socket
import subprocess
import sys
import tempfile
import threading
import types
import uuid
from unittest import mock

import dill
import pytest
from support import EIGHT, Box, Drops, check, found, kinds, only
from support.hostile import OnDump, OnLoad, segfault

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the guard is whole only on Linux")


class LooksUpFunctions(Box):
    def __setstate__(self, state):
        vars(self).update(state, getpid=os.getpid)


def test_the_functions_that_the_guard_replaces_still_pickle():
    functions = multiprocessing.Process.is_alive, subprocess.Popen.poll, threading.Condition.wait
    obj = LooksUpFunctions(functions=[*functions, os.waitpid], getpid=os.getpid)
    assert not found(obj, EIGHT)


class ClosesAnother(Box):
    def __setstate__(self, state):
        vars(self).update(state)
        os.dup2(os.open(os.devnull, os.O_RDONLY), *state.values())


def test_a_number_is_a_descriptor_only_if_its_name_says_so():
    with socket.socket() as other:
        assert check(ClosesAnother(layers=other.fileno())).ok
        assert only(check(ClosesAnother(_read_fd=other.fileno()))).kind == "mutation"


class Spool:
    def __init__(self, file):
        self._file = file

    def __del__(self):
        if "_file" in vars(self):
            self._file.close()


def test_the_search_for_a_culprit_is_not_the_dumps_doing():
    with tempfile.TemporaryFile() as file:
        assert found(spool := Spool(file), "deepcopy") == {("dump", "obj._file")}
        assert not spool._file.closed


class FlipsThenRaises(Box):
    def __getstate__(self):
        self.rows.reverse()
        raise ValueError("no")


def test_the_search_does_not_undo_what_the_dump_did():
    assert found(FlipsThenRaises(rows=[1, 2])) >= {("mutation", "obj.rows[0]"), ("dump", "obj")}


class Aborting(collections.abc.Mapping):
    __iter__ = __len__ = __getitem__ = lambda *_: os.abort()


class AbortingPath(pathlib.PurePosixPath):
    __fspath__ = lambda _: os.abort()  # noqa: E731


def test_recording_runs_no_code_of_a_mapping_or_a_path():
    assert only(check(types.MappingProxyType(Aborting()))).kind == "dump"
    assert check(AbortingPath("a")).ok


@pytest.mark.parametrize(
    ("table", "serializer"), [(copyreg.dispatch_table, "pickle5"), (dill.Pickler.dispatch, "dill")]
)
def test_a_reducer_for_a_listed_type_is_guarded(table, serializer):
    assert check([fractions.Fraction(1, 2)], serializer).ok
    table[fractions.Fraction] = lambda *_: segfault()
    try:
        assert only(check([fractions.Fraction(1, 2)], serializer)).kind == "crash"
    finally:
        del table[fractions.Fraction]


@pytest.mark.parametrize(
    "hook",
    [
        functools.wraps(uuid.UUID.__setstate__)(lambda *_: segfault()),
        mock.Mock(side_effect=lambda *_: segfault()),
    ],
    ids=["disguised", "mock"],
)
def test_a_hook_that_is_patched_in_later_is_guarded(monkeypatch, hook):
    assert check(uuid.UUID(int=1)).ok
    monkeypatch.setattr(uuid.UUID, "__setstate__", hook)
    assert only(check(uuid.UUID(int=1))).kind == "crash"


def test_a_long_temporary_folder(pytester, run_plain, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(pytester.mkdir("t" * 120)))
    pytester.makepyfile("def test_it(roundtrip): roundtrip([1], new_process=True)")
    run_plain().assert_outcomes(passed=1)


def test_a_default_socket_timeout():
    socket.setdefaulttimeout(1e-6)
    try:
        assert kinds(check(Drops(lost=b"x" * 10**6), new_process=True)) == {"pickle5": "mismatch"}
    finally:
        socket.setdefaulttimeout(None)


def touch_objective_c():
    """Does what macOS does in a process that a fork has made."""
    if os.getpid() != FIRST_PID or "serve_forks" in str(sys.orig_argv):
        os.write(2, b"objc[1]: +[NSValue initialize] was in progress when fork() was called.\n")
        os.abort()


FIRST_PID = os.getpid()


@pytest.mark.parametrize("cls", [OnDump, OnLoad])
def test_a_crash_that_macos_blames_on_the_fork_is_not_the_objects(cls):
    report = check(cls(act=touch_objective_c))
    assert report.ok, str(report)
    assert "without the crash guard, because a hook needs a device or a system" in str(report)
