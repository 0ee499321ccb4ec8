"""See that a hook is about to write to an SQLite database, and keep what that holds.

SQLite writes natively and has its own locks, so all of this goes through its own calls.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, Final

from .._system.real import os
from .backups import Backup, Loss

_STATEMENTS: Final = frozenset({"execute", "executemany", "executescript"})
_WRITES: Final = ("INSERT", "UPDATE", "DELETE", "ALTER_TABLE", "CREATE_TABLE", "TRANSACTION")
_LOCK_SECONDS: Final = 1

# By each table, index, view and trigger: its columns, and how often it has each row's hash.
Contents = dict[str, tuple[list[str], Counter[int]]]


def _sqlite() -> Any:
    return sys.modules.get("_sqlite3")


@contextmanager
def _connected(path: str) -> Iterator[Any]:
    import sqlite3

    try:
        with closing(sqlite3.Connection(path, timeout=_LOCK_SECONDS)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise OSError(str(error)) from error


def _copy(source: str, target: str) -> None:
    def unless_locked(status: int, *_: int) -> None:
        if status in (5, 6):  # SQLITE_BUSY and SQLITE_LOCKED, for which it would wait forever
            raise OSError(f"{source} or {target} is locked")

    with _connected(source) as reader, _connected(target) as writer:
        reader.backup(writer, progress=unless_locked)


def _query(connection: Any, sql: str) -> Any:
    return _sqlite().Cursor(connection).execute(sql)  # this one has no row factory


def _quoted(name: str) -> str:
    return "`{}`".format(name.replace("`", "``"))


def contents(connection: Any, like: Contents | None = None) -> Contents:
    """Read the database. With `like`, only the columns that it has are read."""
    found: Contents = {}
    listing = "select name, type = 'table' and rootpage > 0 from sqlite_master"
    for listed, has_rows in _query(connection, listing).fetchall():
        name = os.fsdecode(listed)
        found[name] = [], Counter()
        if has_rows and not name.startswith("sqlite_"):
            rows = _query(connection, f"select * from {_quoted(name)}")
            columns = [column[0] for column in rows.description]
            wanted = like[name][0] if like and name in like else columns
            kept = [columns.index(column) for column in wanted if column in columns]
            found[name] = columns, Counter(hash(repr([row[at] for at in kept])) for row in rows)
    return found


def has_lost(before: Contents, connection: Any) -> bool:
    """Say whether a table or a row is gone or changed. New ones lose nothing."""
    now = contents(connection, before)
    return any(name not in now or rows - now[name][1] for name, (_, rows) in before.items())


class DatabaseBackup(Backup):
    def __init__(self, path: str, inherited: Any) -> None:
        """`inherited` is the test's own connection, which also sees what isn't committed."""
        super().__init__(path)
        self.inherited = inherited
        self.before: Contents = {}

    def _save(self, target: str) -> None:
        _copy(self.path, target)
        with _connected(target) as saved:
            self.before = contents(saved)

    def loss(self) -> Loss | None:
        if not os.path.isfile(self.path):
            return Loss.DELETED
        if is_open(self.inherited) and self.inherited.in_transaction:
            return Loss.ROWS if has_lost(self.before, self.inherited) else None
        with _connected(self.path) as now:
            return Loss.ROWS if has_lost(self.before, now) else None

    @staticmethod
    def write_back(copy: str, path: str) -> None:
        _copy(copy, path)

    def restore(self) -> bool:
        if is_open(self.inherited):
            self.inherited.rollback()
        return super().restore()


def is_open(connection: Any) -> bool:
    return connection is not None and _file_of(connection) is not None


def _file_of(connection: Any) -> str | None:
    """Return its path, which is empty in memory. It is None if this thread can't use it."""
    try:
        return os.fsdecode(_query(connection, "pragma database_list").fetchall()[0][2])
    except _sqlite().Error:
        return None


class DatabaseWatch:
    """A connection has no audit event once it is open, so a profiler sees each one's first use."""

    def __init__(self, before_write: Callable[[str, Any], bool]) -> None:
        """`before_write` gets a path, and the connection if it is the test's. It may refuse."""
        self.before_write = before_write
        self.seen: set[int] = set()
        self.opened: set[int] = set()  # in this process
        self.in_memory: list[tuple[Any, Contents]] = []  # the test's own

    def on_connect(self, connection: object) -> None:
        self.seen.discard(id(connection))
        self.opened.add(id(connection))
        self.start()

    def start(self) -> None:
        if _sqlite():
            sys.setprofile(self._see)

    def stop(self) -> None:
        if sys.getprofile() == self._see:
            sys.setprofile(None)

    def _see(self, _: object, event: str, function: Any) -> None:
        if event != "c_call" or function.__name__ not in _STATEMENTS:
            return
        owner = function.__self__
        connection = owner.connection if isinstance(owner, _sqlite().Cursor) else owner
        if not isinstance(connection, _sqlite().Connection) or id(connection) in self.seen:
            return
        self.seen.add(id(connection))
        inherited = None if id(connection) in self.opened else connection
        if path := _file_of(connection):
            connection.set_authorizer(partial(self._authorize, path, inherited))
        elif path is not None and inherited:
            self.in_memory.append((connection, contents(connection)))

    def _authorize(self, path: str, inherited: Any, action: int, *_: object) -> Any:
        sqlite = _sqlite()
        is_write = any(action == getattr(sqlite, f"SQLITE_{name}") for name in _WRITES)
        is_refused = is_write and not self.before_write(path, inherited)
        return sqlite.SQLITE_DENY if is_refused else sqlite.SQLITE_OK

    def has_lost_in_memory(self) -> bool:
        """Say whether one of the test's databases in memory has lost data since the last call."""
        is_lost = False
        for position, (connection, before) in enumerate(self.in_memory):
            if not is_open(connection) or has_lost(before, connection):
                is_lost = True
                self.in_memory[position] = connection, {}
        return is_lost
