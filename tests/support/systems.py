"""Make the plugin meet, on any system, what CPython gives it on macOS and on Windows."""

import errno
import os
import stat

import psutil

from pytest_roundtrip._system import folder_events, real
from pytest_roundtrip._training import warm


def without_inotify(monkeypatch):
    monkeypatch.setattr(folder_events, "_libc", None)


def as_macos(monkeypatch):
    without_inotify(monkeypatch)
    monkeypatch.setattr(warm, "_FORKS_SAFELY", False)


class _Status:
    """On Windows, `st_ctime` is when the file was made, and a new file inherits that by name."""

    st_ctime_ns = 0

    def __init__(self, status):
        self.status = status

    def __getattr__(self, name):
        return getattr(self.status, name)


def as_windows(monkeypatch):
    as_macos(monkeypatch)
    if os.name == "nt":
        return
    strerror = os.strerror

    def unlink(path, **where):
        if not os.lstat(path, **where).st_mode & stat.S_IWRITE:
            raise PermissionError(errno.EACCES, "Access is denied", path)
        os.unlink(path, **where)

    monkeypatch.delattr(os, "fork")
    monkeypatch.setattr(folder_events, "os", None)  # its flags, such as O_NONBLOCK, don't exist
    monkeypatch.setattr(real.os, "unlink", unlink)
    monkeypatch.setattr(real.os, "stat", lambda *a, **k: _Status(os.stat(*a, **k)))
    monkeypatch.setattr(real.os, "lstat", lambda *a, **k: _Status(os.lstat(*a, **k)))
    monkeypatch.setattr(
        real.os, "strerror", lambda n: "Unknown error" if n == errno.EDQUOT else strerror(n)
    )


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
