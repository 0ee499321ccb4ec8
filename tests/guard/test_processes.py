"""A child has another pid and none of the test's subprocesses, and that changes no verdict."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from functools import partial
from operator import methodcaller

import pytest
from support import EIGHT, Box, check, found, noted, only
from support.hostile import ActsWhenDropped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the guard is whole only on Linux")


@pytest.fixture
def process():
    command = [sys.executable, "-c", "input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process:
        if process.pid < 100:
            process.kill()
            pytest.skip("so small a number isn't taken for a process")
        yield process
        process.communicate(b"\n")
    assert process.returncode == 0


def terminate(pid):
    os.kill(pid, 15)


def terminate_group(pid):
    os.kill(-pid, 15)


@pytest.mark.parametrize("act", [terminate, terminate_group])
def test_a_copys_finalizer_cannot_end_the_originals_process(process, act):
    obj = ActsWhenDropped(path=process.pid, act=act, is_copy=False)
    assert found(obj, ignore="is_copy") == {("entangled", "obj.path")}


@pytest.mark.parametrize(
    ("method", "finding"),
    [("terminate", ("entangled", "obj.path.pid")), ("wait", ("timeout", "obj"))],
)
def test_a_copy_of_a_popen_is_still_running(process, method, finding):
    stdin, process.stdin = process.stdin, None
    obj = ActsWhenDropped(path=process, act=methodcaller(method), is_copy=False)
    findings = found(obj, "dill", ignore="is_copy", timeout=2)
    process.stdin = stdin
    assert findings == {finding}


class NeedsItsServer(Box):
    def __getstate__(self):
        assert self.is_alive(self.server)
        return {}


def test_a_dump_sees_that_the_tests_subprocess_is_running(process):
    obj = NeedsItsServer(server=process, is_alive=lambda server: server.poll() is None)
    assert not found(obj, EIGHT, ignore="server is_alive")


def test_a_dump_sees_whether_a_multiprocessing_process_is_running():
    context = multiprocessing.get_context("spawn")
    near, far = context.Pipe()
    server = context.Process(target=far.recv)
    obj = NeedsItsServer(server=server, is_alive=methodcaller("is_alive"))
    is_found = partial(found, obj, ignore="server is_alive")
    with near, far:
        assert is_found()
        server.start()
        running = is_found()
        near.send(None)
        server.join()
    assert not running
    assert is_found()


class OwnsAFolder:
    __slots__ = ("maker", "path")

    def __init__(self, path):
        self.path, self.maker = path, os.getpid()

    def __del__(self):
        if self.maker == os.getpid():
            shutil.rmtree(self.path, ignore_errors=True)


def is_here(pid):
    return pid == os.getpid()


class AsksAHelper(Box):
    def __del__(self):
        if is_here(self.owner_pid):
            shutil.rmtree(self.path, ignore_errors=True)


@pytest.mark.parametrize(
    "options", [{}, {"use": bool}, {"new_process": True}], ids=["plain", "use", "new_process"]
)
@pytest.mark.parametrize(
    "make",
    [OwnsAFolder, lambda path: AsksAHelper(path=path, owner_pid=os.getpid())],
    ids=["slots", "helper"],
)
@pytest.mark.skipif(os.getpid() < 100, reason="so small a number isn't taken for a process")
def test_a_finalizer_that_acts_only_in_its_own_process_is_seen(tmp_path, make, options):
    (folder := tmp_path / "own").mkdir()
    obj = [make(str(folder))]
    assert found(obj, **options) == {("entangled", "obj[0].path")}
    assert folder.exists()


class RemembersItsProcess:
    def __init__(self, rows=1):
        self.pid, self.name, self.rows = os.getpid(), f"reader-{os.getpid()}", rows

    def __reduce__(self):
        return RemembersItsProcess, ()


def test_what_a_load_takes_from_the_pid_is_no_difference_but_hides_none():
    assert not noted(check(RemembersItsProcess(), EIGHT))
    assert only(check(RemembersItsProcess(rows=2))).path == "obj.rows"


def test_a_pid_that_is_taken_anew_in_another_process_is_a_note():
    report = check(RemembersItsProcess(), new_process=True, ignore="name")
    assert noted(report) == {("cache", "obj.pid")}
