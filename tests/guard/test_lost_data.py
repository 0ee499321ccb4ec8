"""A copy destroys nothing that was there before the check, whoever names it."""

import os
import shutil
import sqlite3
import sys
import weakref
from contextlib import closing
from functools import partial
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import pytest
from support import EIGHT, Box, check, found, only

from pytest_roundtrip._guard import backups

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the guard is whole only on Linux")
WAYS = pytest.mark.parametrize("new_process", [False, True])
ENTANGLED = {("entangled", "obj")}


class Copy:
    """Its copies act when they are loaded and dropped. Its pieces name no file."""

    def __init__(self, path="", on_load=None, on_drop=None):
        self.pieces, self.on_load, self.on_drop = Path(path).parts[1:], on_load, on_drop

    def __setstate__(self, state):
        vars(self).update(state)
        path = Path("/", *self.pieces)
        if self.on_load:
            self.on_load(path)
        if self.on_drop:
            weakref.finalize(self, self.on_drop, path)


class Finalized(Copy):
    def __del__(self):
        pass


def write(text, path):
    path.write_text(text)


def move(path):
    path.rename(path.with_name("moved"))


def remove_folder(path):
    shutil.rmtree(path.parent, ignore_errors=True)


def save_atomically(path):
    path.with_name("new").write_text("precious")
    path.with_name("new").replace(path)


def append(path):
    with path.open("a") as file:
        file.write("!")


@pytest.fixture
def precious(tmp_path):
    (path := tmp_path / "jobs" / "results.csv").parent.mkdir()
    path.write_text("precious")
    yield path
    assert path.read_text().rstrip("!") == "precious"


@WAYS
@pytest.mark.parametrize("on_load", [None, append, save_atomically])
@pytest.mark.parametrize("on_drop", [os.remove, move, remove_folder, partial(write, "other")])
def test_a_finalizer_destroys_no_older_file(precious, on_load, on_drop, new_process):
    assert found(Copy(precious, on_load, on_drop), new_process=new_process) == ENTANGLED


@WAYS
def test_a_finalizer_may_append_write_the_same_or_remove_its_own(precious, new_process):
    own = Copy(precious.with_name("own"), partial(write, "mine"), os.remove)
    same = Copy(precious, on_drop=partial(write, "precious"))
    for obj in (own, same, Copy(precious, on_drop=append)):
        assert not found(obj, EIGHT[4:], new_process=new_process)


def test_an_empty_folder_stays_though_the_load_has_used_it(tmp_path):
    def use_briefly(folder):
        (folder / "mine").touch()
        (folder / "mine").unlink()

    assert found(Copy(tmp_path, use_briefly, os.rmdir), "cloudpickle") == ENTANGLED
    assert tmp_path.is_dir()


def test_a_copy_that_is_dropped_during_the_load_is_held_to_the_same(precious):
    def drop_another(path):
        weakref.finalize(Box(), os.remove, path)

    assert found(Copy(precious, drop_another), "cloudpickle") == ENTANGLED


def abort_after_writing(path):
    path.write_text("other")
    os.abort()


def keep_open(path, files=[]):  # noqa: B006
    files.append(open(path, "w"))  # noqa: SIM115
    files[-1].write("unflushed")


def write_in_place(path):
    with path.open("r+") as file:
        file.write("PRE")


@WAYS
@pytest.mark.parametrize(
    ("on_load", "kind"),
    [
        (partial(write, "a longer text than before"), "mutation"),
        (write_in_place, "mutation"),
        (keep_open, "mutation"),
        (abort_after_writing, "crash"),
    ],
)
def test_what_a_load_overwrites_is_put_back(precious, on_load, kind, new_process):
    obj = Box(folder=precious.parent, part=Copy(precious, on_load))
    assert kind in dict(found(obj, new_process=new_process))


def test_a_load_may_write_the_same_bytes_to_a_file_that_is_named(precious):
    for on_load in (partial(write, "precious"), save_atomically):
        assert not found([precious, Copy(precious, on_load)], EIGHT)


def test_a_large_file_stays_whole(tmp_path):
    (path := tmp_path / "large").write_bytes(contents := b"a" * (65 << 20))
    assert found([path, Copy(path, write_in_place)]) == {("mutation", "obj[0]")}
    assert path.read_bytes() == contents


def test_without_room_for_a_backup_the_write_is_refused(precious, monkeypatch):
    monkeypatch.setattr(backups, "_SPARE_BYTES", 1 << 62)
    assert found([precious, Copy(precious, partial(write, "other"))]) == {("mutation", "obj[0]")}


def test_children_that_work_at_once_lose_nothing(precious):
    large = [precious, Copy(precious, partial(write, "precious")), list(map(str, range(30_000)))]
    assert not found(large, EIGHT)


def run(sql, path):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql).fetchall()


@pytest.fixture(params=["delete", "wal"])
def database(tmp_path, request):
    path = tmp_path / "data.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as held:
        held.execute(f"pragma journal_mode={request.param}")
        held.execute("create table jobs as select 'precious' as name")
        yield path
        assert held.execute("select name from jobs limit 1").fetchall() == [("precious",)]


DESTROYING = ["drop table jobs", "delete from jobs", "update jobs set name = 'other'"]


@WAYS
@pytest.mark.parametrize("sql", DESTROYING)
def test_a_finalizer_destroys_nothing_in_a_database(database, sql, new_process):
    assert found(Copy(database, on_drop=partial(run, sql)), new_process=new_process) == ENTANGLED


def test_a_load_changes_no_database_that_the_original_names(database):
    assert found([database, Copy(database, partial(run, DESTROYING[1]))]) == {
        ("mutation", "obj[0]")
    }


@WAYS
def test_a_copy_may_add_rows_and_delete_its_own(database, new_process):
    add = partial(run, "insert into jobs values ('mine')")
    remove = partial(run, "delete from jobs where name = 'mine'")
    assert not found([database, Copy(database, add, remove)], EIGHT[4:], new_process=new_process)


SHARED = []


def run_on_the_tests_own(sql, _):
    SHARED[0].execute(sql)


@pytest.mark.parametrize("name", [":memory:", "data.db"])
@pytest.mark.parametrize("sql", DESTROYING)
def test_a_finalizer_destroys_nothing_through_the_tests_own_connection(tmp_path, name, sql):
    with closing(sqlite3.connect(name if ":" in name else tmp_path / name)) as connection:
        SHARED[:] = [connection]
        connection.execute("create table jobs as select 'precious' as name")
        assert found(Finalized(on_drop=partial(run_on_the_tests_own, sql))) == ENTANGLED
        add, remove = (
            partial(run_on_the_tests_own, each)
            for each in ("insert into jobs values ('x')", "delete from jobs where name = 'x'")
        )
        assert check(Finalized(on_load=add, on_drop=remove)).ok
        assert connection.execute("select name from jobs").fetchall() == [("precious",)]


def unlink_block(path):
    SharedMemory(path.name).unlink()


def make_block(path):
    SharedMemory(path.name, create=True, size=8).close()


def clear_block(path):
    block = SharedMemory(path.name)
    block.buf[:1] = b"\0"


@WAYS
def test_a_finalizer_destroys_no_block_of_shared_memory(new_process):
    with closing(SharedMemory(create=True, size=8)) as block:
        block.buf[:1] = b"a"
        for act, verb in (unlink_block, "remove the shared memory"), (clear_block, "overwrite"):
            report = check(Copy(f"/{block.name}", on_drop=act), new_process=new_process)
            assert f"finalizer would {verb}" in only(report).message
        assert check(Copy(f"/{block.name}x", make_block, unlink_block), new_process=new_process).ok
        assert block.buf[:1] == b"a"
        block.unlink()
