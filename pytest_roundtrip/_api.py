"""The functions that users call, and every other public name."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from re import Pattern
from typing import Any, Literal, TypedDict, TypeVar

from . import _calls
from ._errors import AdapterError as AdapterError
from ._errors import CheckerError as CheckerError
from ._errors import GraphTooLargeError as GraphTooLargeError
from ._errors import OptionError as OptionError
from ._errors import StoreError as StoreError
from ._errors import WorkerError as WorkerError
from ._options.known import Known as Known
from ._report.findings import Finding as Finding
from ._report.findings import Kind, Topic
from ._report.report import Report
from ._report.report import RoundtripError as RoundtripError
from ._run.check import check
from ._serializers.base import Serializer as Serializer
from ._serializers.registry import register_serializer as register_serializer
from ._snapshot.registry import register_adapter as register_adapter

if sys.version_info >= (3, 11):
    from typing import Unpack
else:
    from typing_extensions import Unpack

T = TypeVar("T")
_Classes = type[BaseException] | tuple[type[BaseException], ...]
_Expected = str | tuple[Kind | str, str] | Known
_Words = str | Sequence[str | PathLike[str]]
_Topics = Topic | Literal["all"] | str


class _CommonKeywords(TypedDict, total=False):
    strict: bool | _Topics | Iterable[_Topics]
    timeout: float
    max_objects: int
    ignore: str | Iterable[str]
    rtol: float
    atol: float
    xfail: Mapping[str, _Expected | Sequence[_Expected]] | None


class _Keywords(_CommonKeywords, total=False):
    serializers: str | Serializer | Iterable[str | Serializer]
    protocols: str | int | Iterable[int]
    new_process: bool
    crash_guard: Literal["auto", "always", "never"]
    use: Callable[[Any], object] | None
    probe: bool
    raises: _Classes | Mapping[str, _Classes] | None
    match: str | Pattern[str] | None
    before_load: Callable[[], object] | None
    fresh: Callable[[], object] | None
    compare: Literal["all", "weights", "use"]


class _TrainingKeywords(_CommonKeywords, total=False):
    checkpoints: str | None
    ranks: int | None
    exact: bool


class _ResumeKeywords(_TrainingKeywords, total=False):
    resume_ranks: int | Iterable[int] | None


class _RestartKeywords(_TrainingKeywords, total=False):
    resume: _Words | None
    cwd: str | PathLike[str] | None


def roundtrip_report(obj: object, /, **options: Unpack[_Keywords]) -> Report:
    """Check `obj`, and return the findings without raising them.

    Args:
        obj: The object to check.
        options: As for `assert_roundtrip`.
    """
    __tracebackhide__ = True
    return _calls.report_on(obj, options)


def assert_roundtrip(obj: T, /, **options: Unpack[_Keywords]) -> T:
    """Check that `obj` survives each serializer, and raise one `RoundtripError` for all findings.

    Args:
        obj: The object to check. Only `use` may change it.
        options: Any of these keywords.
            serializers: Names, such as `"default,torch_save"`, and `Serializer`s.
            protocols: What `pickle` and `default` stand for, such as `"2-5"`.
            use: Runs on each copy and then on `obj`. The results must be equal.
            rtol, atol: The tolerance for those results.
            compare: `"all"`, `"weights"` (parameters, buffers and `use`) or `"use"`.
            fresh: Builds the new object that `state_dict` and `safetensors` load into.
            ignore: Attribute names and paths not to compare.
            strict: The topics whose notes fail: `True`, `"all"` or a list.
            xfail: By serializer, the failures to expect: reasons or `Known`s.
            raises, match: The refusal to expect from the dump.
            new_process: Load, compare and use each copy in another interpreter.
            before_load: Runs in that interpreter before the load.
            probe: Whether to print the object and its copies.
            crash_guard: `"auto"`, `"always"` or `"never"` run in a child process.
            timeout: Seconds for one step in another process.
            max_objects: The most parts that the object may have.

    Returns:
        An unused copy of `obj` as it was passed in, made by the last serializer that passed.
    """
    __tracebackhide__ = True
    copy: T = _calls.assert_on(obj, options, check)
    return copy


def assert_unsupported(obj: object, /, **options: Unpack[_Keywords]) -> None:
    """Check that every serializer refuses `obj` cleanly.

    Args:
        obj: The object that is unsupported by design.
        options: As for `assert_roundtrip`. `raises` is `TypeError` unless it is given.
    """
    __tracebackhide__ = True
    _calls.assert_on(obj, options, check, default_raises=(TypeError,))


def assert_stored(
    obj: object,
    /,
    name: str | None = None,
    *,
    file: str | PathLike[str] | None = None,
    **options: Unpack[_Keywords],
) -> None:
    """Check that old pickles load into something like `obj`. Loading a pickle runs its code.

    Args:
        obj: The object as today's code builds it.
        name: What `--roundtrip-store=LABEL` records it under. All that was ever recorded under
            this name is checked.
        file: One file to check instead. A relative path starts at the test file's folder.
        options: As for `assert_roundtrip`.
    """
    __tracebackhide__ = True
    from ._store.named import StoredCheck

    caller = sys._getframe(1).f_globals.get("__file__")
    _calls.assert_on(obj, options, StoredCheck(name, file, caller).check)


def assert_resumes(
    train: Callable[[Path, Path | None], object], /, **options: Unpack[_ResumeKeywords]
) -> None:
    """Check that a run that resumes from a checkpoint ends as one that was never interrupted.

    Args:
        train: Your program, called as `train(folder, checkpoint)`, each time in a new process. It
            resumes from `checkpoint` unless that is None, writes its checkpoints into `folder`,
            runs to its end, and may return what it trained.
        options: Any of these keywords.
            checkpoints: A glob for the checkpoints in `folder`. By default, all but logs.
            ranks: The number of processes in a run, with the environment that `torchrun` gives.
            resume_ranks: That number for the resumed runs, or a list of such.
            rtol, atol: The tolerance. Without them, values are exact.
            exact: If false, a resumed run may see other batches and random numbers.
            ignore: Names, paths and files not to compare, such as `"result['start_epoch']"`.
            strict: The topics whose notes fail: `"bookkeeping"` or `"all"`.
            xfail: The failures to expect, under the key `"resume"`.
            timeout: Seconds for one run.
            max_objects: The most parts that the result may have.
    """
    __tracebackhide__ = True
    _calls.assert_on_training("resumes", train, options)


def assert_restarts(
    program: _Words | Callable[[Path], object] | Callable[[Path, Path | None], object],
    /,
    **options: Unpack[_RestartKeywords],
) -> None:
    """Check that wherever a job is killed, starting it again gives the same model.

    Args:
        program: What follows `python` in your command, with `{folder}` where it writes, such as
            `"train.py --out_dir={folder}"`. Or a function, which is called as `train(folder)`.
        options: Any of these keywords.

            resume: What a restart adds to the command, such as `"--resume {checkpoint}"`.
            checkpoints: A glob in the folder. Its newest match, by name, is `{checkpoint}`. A
                function is then called as `train(folder, newest)`.
            cwd: The command's working folder, which may be `"{folder}"`.
            xfail: The failures to expect, under the keys `"restart"` and `"mid_save"`.
            ranks, exact, rtol, atol, ignore, strict, timeout, max_objects: As for `assert_resumes`.
    """
    __tracebackhide__ = True
    _calls.assert_on_training("restarts", program, options)


class Roundtrip:
    """The type of the `roundtrip` fixture.

    `roundtrip(obj)` is `assert_roundtrip`, `roundtrip.unsupported(obj)` is `assert_unsupported`,
    `roundtrip.stored(obj, name)` is `assert_stored`, `roundtrip.resumes(train)` is
    `assert_resumes`, and `roundtrip.restarts(command)` is `assert_restarts`.
    """

    __call__ = staticmethod(assert_roundtrip)
    unsupported = staticmethod(assert_unsupported)
    stored = staticmethod(assert_stored)
    resumes = staticmethod(assert_resumes)
    restarts = staticmethod(assert_restarts)

    def __repr__(self) -> str:
        return "<roundtrip>"
