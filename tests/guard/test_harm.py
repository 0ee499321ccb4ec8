"""A check leaves the caller's files, streams and processes as they were."""

import io
import logging
import multiprocessing
import os
import shutil
import socket
import sqlite3
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
from support import EIGHT, Box, check, found, only
from support.hostile import ActsWhenDropped

from pytest_roundtrip import CheckerError
from pytest_roundtrip._snapshot import stdlib_streams

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the guard is whole only on Linux")
WAYS = pytest.mark.parametrize(
    "options", [{}, {"use": bool}, {"new_process": True}], ids=["plain", "use", "new_process"]
)


@pytest.fixture
def precious(tmp_path):
    (path := tmp_path / "results.csv").write_text("precious")
    yield path
    assert path.read_text() == "precious"


class ActsOnLoad(Box):
    def __setstate__(self, state):
        vars(self).update(state)
        self.act(self.path)


def overwrite(path):
    Path(path).write_text("new")


def overwrite_quietly(path):
    with suppress(BaseException):
        overwrite(path)


def shorten(path):
    with open(path, "r+") as file:
        file.truncate(1)


def truncate(path):
    os.truncate(path, 0)


def move(path):
    os.rename(path, f"{path}.old")


def replace(path):
    overwrite(f"{path}.new")
    os.replace(f"{path}.new", path)


def empty_folder(path):
    for each in Path(path).iterdir():
        each.unlink()


def keep_own_files(path):
    with open(Path(path, "log"), "a") as log:
        print("loaded", file=log)
    overwrite(Path(path, "scratch"))
    with tempfile.TemporaryDirectory(dir=path) as own:
        overwrite(Path(own, "file"))


@WAYS
@pytest.mark.parametrize(
    "act", [overwrite, overwrite_quietly, shorten, truncate, os.remove, move, replace]
)
def test_a_load_cannot_destroy_a_file_that_the_original_names(precious, act, options):
    obj = {"deep": [ActsOnLoad(path=precious, act=act)]}
    assert found(obj, **options) == {("mutation", "obj['deep'][0].path")}


@WAYS
@pytest.mark.parametrize("act", [shutil.rmtree, empty_folder])
def test_a_copys_finalizer_cannot_destroy_the_originals_folder(precious, act, options):
    obj = ActsWhenDropped(path=str(precious.parent), act=act, is_copy=False)
    obj.cycle = obj
    assert found([obj], ignore="is_copy", **options) == {("entangled", "obj[0].path")}


@WAYS
def test_a_copy_may_keep_and_delete_files_of_its_own(precious, options):
    for _ in range(2):
        assert not found(ActsOnLoad(path=precious.parent, act=keep_own_files), EIGHT[4:], **options)


class SavesItself(Box):
    def __getstate__(self):
        Path(self.path).write_text(self.text)
        return vars(self)


def test_a_dump_may_save_to_a_file_that_it_names_but_not_empty_it(precious, tmp_path):
    for _ in range(2):
        assert not found(SavesItself(path=tmp_path / "state", text="saved"), EIGHT)
    assert found(SavesItself(path=precious, text="")) == {("mutation", "obj.path")}


def test_a_dump_may_save_less_than_before_or_save_by_replacing(tmp_path):
    (path := tmp_path / "state").write_text("a long earlier state")
    assert not found(SavesItself(path=path, text="short"))
    assert not found(ActsOnItsPart(part=path, act=replace), ignore="part act")
    assert path.read_text() == "new"


class SavesAndCleansUp(ActsWhenDropped):
    def __getstate__(self):
        self.save(self.path)
        return vars(self)


def save_again(path):
    Path(path).write_text("precious")


def save_through_another_file(path):
    os.remove(path)
    save_again(f"{path}.new")
    os.replace(f"{path}.new", path)


def save_by_replacing(path):  # unlike the last, this can't get the old file's inode again
    save_again(f"{path}.new")
    os.replace(f"{path}.new", path)


@WAYS
@pytest.mark.parametrize("save", [save_again, save_through_another_file, save_by_replacing])
def test_a_file_that_the_dump_saved_to_is_still_the_originals(precious, save, options):
    obj = SavesAndCleansUp(path=precious, save=save, act=os.remove, is_copy=False)
    assert found(obj, ignore="is_copy", **options) == {("entangled", "obj.path")}


def test_a_dump_cannot_leave_a_named_file_missing(precious):
    obj = ActsOnItsPart(part=precious, act=os.remove)
    assert found(obj, ignore="act") >= {("mutation", "obj.part")}


def start_the_log_anew(folder):
    Path(folder, "results.csv").write_text("")


def export_natively(folder):
    sqlite3.connect(path := Path(folder, "export.db")).close()
    path.unlink()


@WAYS
def test_in_a_named_folder_a_load_may_not_empty_a_file_but_may_delete_its_own(precious, options):
    emptying = ActsOnLoad(path=precious.parent, act=start_the_log_anew)
    assert found(emptying, **options) == {("mutation", "obj.path")}
    assert not found(ActsOnLoad(path=precious.parent, act=export_natively), **options)


class Reopens:
    def __init__(self, file, pending):
        self.file, self.pending = file, pending

    def __reduce__(self):
        self.file.write(self.pending)
        self.file.flush()
        return Path.read_text, (Path(self.file.name),)


@pytest.mark.parametrize(("mode", "pending"), [("w", ""), ("a", " and appended")])
def test_a_load_can_read_what_the_dump_flushed(tmp_path, mode, pending):
    with open(tmp_path / "log", mode) as file:
        file.write("buffered")
        assert f"'buffered{pending}'" in only(check(Reopens(file, pending))).message


@WAYS
def test_dill_cannot_empty_a_file_that_is_open_for_writing(tmp_path, options):
    with open(tmp_path / "log", "w") as file:
        file.write("precious")
        assert found(Box(log=file), "dill", **options) == {("mutation", "obj.log")}
    assert (tmp_path / "log").read_text() == "precious"


class ActsOnItsPart(Box):
    def __getstate__(self):
        self.act(self.part)
        return {}


@pytest.mark.parametrize("act", [lambda file: file.close(), lambda file: file.truncate(0)])
def test_a_dump_cannot_close_or_truncate_a_file(precious, act):
    with open(precious, "r+") as file:
        assert ("mutation", "obj.part") in found(ActsOnItsPart(part=file, act=act), EIGHT)
        assert file.read() == "precious"


@pytest.mark.parametrize(
    "make", [lambda: (n for n in b"ab"), lambda: iter(b"ab"), lambda: map(int, b"ab")]
)
def test_a_dump_cannot_drain_an_iterator(make):
    obj = ActsOnItsPart(part=make(), act=list)
    assert "mutation" in dict(found(obj, EIGHT))
    assert bytes(obj.part) == b"ab"


def test_a_dump_that_reads_a_file_leaves_its_position(precious):
    with open(precious, "rb", buffering=0) as file:
        file.read(3)
        assert not found(ActsOnItsPart(part=file, act=io.FileIO.read), EIGHT, ignore="part act")
        assert file.read() == b"cious"


def test_buffered_text_is_written_once(tmp_path):
    with open(tmp_path / "log", "a") as file:
        file.write("once")
        found(ActsOnItsPart(part=file, act=io.TextIOWrapper.flush), EIGHT)
    assert (tmp_path / "log").read_text() == "once"


@pytest.mark.parametrize("name", ["stdout", "stderr"])
def test_a_standard_stream_stays_open(name):
    stream = getattr(sys, name)
    assert ("dump", "obj[0].out") in found([Box(out=stream)], EIGHT)
    stream.flush()
    assert not stream.closed


def close_first(held):
    os.close(held["fds"][0])


def test_a_copys_finalizer_cannot_close_a_descriptor_or_a_pipe():
    near, far = socket.socketpair()
    with near, far:
        obj = ActsWhenDropped(path={"fds": [near.fileno()]}, act=close_first, is_copy=False)
        assert found(obj, ignore="is_copy") == {("entangled", "obj.path['fds'][0]")}
        near.send(b"a")
    near, far = multiprocessing.Pipe()
    with near, far:
        assert found([near]) == {("entangled", "obj[0]")}
        near.send(1)
        assert far.recv() == 1


@pytest.mark.parametrize("error", [ValueError("a bug"), AttributeError("a bug")])
def test_an_error_of_the_checker_is_raised_with_its_path(precious, monkeypatch, error):
    monkeypatch.setattr(stdlib_streams, "raw_file", mock.Mock(side_effect=error))
    with open(precious) as file, pytest.raises(CheckerError, match=r"obj\.logs\[1\] .*a bug"):
        check(Box(logs=[None, file]))


def write_the_header(folder):
    Path(folder, "results.csv").write_text("pre")


@WAYS
def test_a_load_may_rewrite_a_file_in_a_named_folder_only_with_its_own_bytes(precious, options):
    obj = ActsOnLoad(path=precious.parent, act=write_the_header)
    assert found(obj, **options) == {("mutation", "obj.path")}
    (scratch := precious.parent / "scratch").write_text("old")
    obj = ActsOnLoad(path=precious.parent, act=keep_own_files)
    assert (found(obj, **options), scratch.read_text()) == ({("mutation", "obj.path")}, "old")
    scratch.write_text("new")
    assert not found(obj, **options)


@pytest.fixture
def logger(precious):
    logger = logging.getLogger(precious.parent.name)
    logger.addHandler(handler := logging.FileHandler(precious))
    yield logger
    for each in {handler, *logger.handlers}:
        each.close()
    logger.handlers.clear()


def open_the_log(mode, logger):
    for old in logger.handlers[:]:
        logger.removeHandler(old)
        logger.addHandler(logging.FileHandler(old.baseFilename, mode))
        old.close()


def remove_handlers(logger):
    logger.handlers.clear()


@pytest.mark.parametrize("options", [{}, {"use": bool}], ids=["plain", "use"])
def test_a_loggers_file_and_handlers_are_the_originals(logger, options):
    emptying = ActsOnLoad(path=logger, act=partial(open_the_log, "w"))
    assert found(emptying, **options) == {("mutation", "obj.path")}
    removing = ActsWhenDropped(path=logger, act=remove_handlers, is_copy=False)
    assert found(removing, ignore="is_copy", **options) == {("entangled", "obj.path")}
    assert len(logger.handlers) == 1
    assert not found(ActsOnLoad(path=logger, act=partial(open_the_log, "a")), EIGHT, **options)
