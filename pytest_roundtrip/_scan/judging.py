"""Decide which of an object's findings are the library's, and which a user would notice."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO, StringIO
from types import FunctionType, GeneratorType, MethodType
from typing import Any, Final

from .._attempt import attempt
from .._report.baseline import key_of
from .._report.findings import TOPICS, Finding
from .._run.original import Original
from .._run.result import SerializerResult
from .._serializers.base import Codec
from .._snapshot import classes
from .._text import printable, type_name
from .analysis import Analysis, analyse, way_to
from .blame import blame, function_in
from .results import Excuse, ScanFinding
from .suite_code import SuiteCode

_LIVE_CLASSES: Final = frozenset(
    {
        *("_io._IOBase", "_socket.socket", "generator", "async_generator", "coroutine"),
        *("threading.Thread", "subprocess.Popen", "multiprocessing.process.BaseProcess"),
        *("tempfile._TemporaryFileWrapper", "multiprocessing.connection._ConnectionBase"),
    }
)
_MOST_WRAPPERS: Final = 8
_IN_MEMORY: Final[tuple[Any, ...]] = (BytesIO, StringIO)


class ScanJudge:
    def __init__(
        self,
        original: Original,
        codecs: Sequence[Codec],
        suite: SuiteCode,
        is_a_tests: Callable[[object], bool],
    ) -> None:
        self.original, self.suite, self.is_a_tests = original, suite, is_a_tests
        self.codecs = {codec.name: codec for codec in codecs}
        self.is_cut_short = False  # so an effect may have gone unseen
        self.has_stopped_elsewhere = False  # at a part that isn't the library's

    def all(self, results: list[SerializerResult]) -> list[ScanFinding]:
        """Return the findings and the dropped parts, each with its place to fix."""
        return [
            ScanFinding(
                key_of(finding),
                analysis.blame,
                printable(finding.path),
                printable(finding.message),
                analysis.effect and printable(analysis.effect),
                Excuse.KNOWN_FAULT if self._is_another_librarys(finding) else excuse,
                finding._detail.missing,
            )
            for result in results
            for finding, analysis, excuse in self._judged(result)
        ]

    def _judged(
        self, result: SerializerResult
    ) -> Iterator[tuple[Finding, Analysis, Excuse | None]]:
        findings = list(filter(self._is_the_librarys, result.findings))
        is_whole = len(findings) == len(result.findings)
        self.has_stopped_elsewhere |= not (is_whole or result.loaded)
        mismatches = [
            f for f in findings if f.kind == "mismatch" and not (f.topic or f._detail.is_stale_hash)
        ]
        changes = [f for f in findings if f.kind == "mutation" and not f._detail.is_blocked]
        # A copy that differs and can't be printed has one fault, and that is its effect.
        printing = [f for f in findings if f.kind == "use"] if mismatches or not is_whole else []
        yield from self._with_effects(result, mismatches, printing)
        yield from self._with_effects(result, changes, [])
        for finding in findings:
            if finding not in (*mismatches, *changes, *printing):
                yield finding, self._plainly(finding), self._excuse(finding)
        for note in result.notes:
            if note.topic == "dropped" and self._is_the_librarys(note):
                yield note, self._plainly(note), Excuse.DROPPED

    def _with_effects(
        self, result: SerializerResult, group: list[Finding], printing: list[Finding]
    ) -> Iterator[tuple[Finding, Analysis, Excuse | None]]:
        if not group:
            return
        analyses = analyse(self.original, self.codecs[result.serializer], group, self.suite)
        has_effect = any(each.effect for each in analyses)
        is_strict = set(self.original.options.strict) == set(TOPICS)
        for finding, analysis in zip(group, analyses, strict=True):
            effect = analysis.effect or (finding.message if finding._detail.evidence else None)
            effect = printing[0].message if printing and not has_effect else effect
            self.is_cut_short |= analysis.is_cut_short and not effect
            if not analysis.is_the_holders:
                excuse = None if effect or is_strict else Excuse.NO_EFFECT
                yield finding, analysis._replace(effect=effect), excuse

    def _is_the_librarys(self, finding: Finding) -> bool:
        """Say whether it lies at a part of the library, and not at or below one of a test's."""
        parts = [part.obj for part in way_to(self.original.record, finding)]
        is_in_a_test = any(file in self.suite.files for file, _ in finding._detail.frames[-1:])
        if is_in_a_test or any(map(self.is_a_tests, parts)):
            return False
        if finding.kind == "dump" and not finding._detail.frames and self._is_misnamed(parts[-1]):
            return False
        return any(self.suite.is_the_packages(function_in(each) or each) for each in parts)

    def _is_misnamed(self, part: object) -> bool:
        """Say whether it wraps a test's function, and has its name without standing under it."""
        name, wrapped = classes.attributes(part).get("__qualname__"), part
        for _ in range(_MOST_WRAPPERS):
            wrapped = classes.attributes(wrapped).get("__wrapped__", wrapped)
        function = wrapped.__func__ if type(wrapped) is MethodType else wrapped
        if not (type(function) is FunctionType and type(name) is str and self.is_a_tests(function)):
            return False
        return not classes.is_importable(part, function.__module__, name)

    def _is_another_librarys(self, finding: Finding) -> bool:
        library = finding._detail.fault_of
        return bool(library) and not any(p.startswith(f"{library}.") for p in self.suite.prefixes)

    def _plainly(self, finding: Finding) -> Analysis:
        # Only an attribute's holder can drop it. Any other fault is the innermost object's.
        is_own, steps = finding.topic != "dropped", finding._detail.steps
        way = way_to(self.original.record, finding)
        record = self.original.record
        return Analysis(
            blame(record, way, finding, self.suite, lambda p: is_own or p.steps != steps)
        )

    def _excuse(self, finding: Finding) -> Excuse | None:
        parts = [part.obj for part in way_to(self.original.record, finding)]
        culprit, cls = finding._detail.part, type(parts[-1])
        # Holding another library's class that refuses is a fault.
        if finding._detail.deliberate and type_name(cls) == culprit and self.suite.is_scanned(cls):
            return Excuse.REFUSAL
        if finding.kind != "dump":
            return None
        if classes.is_stdlib(cls):  # such as a codec's reader around a file
            parts += classes.attributes(parts[-1]).values()
        is_made_by_a_hook = type_name(cls) != culprit  # and so it isn't on the way
        is_named_live = culprit in _LIVE_CLASSES or culprit.startswith(("_io.", "socket."))
        is_live = any(map(_is_live, parts)) or (is_made_by_a_hook and is_named_live)
        return Excuse.LIVE if is_live else None


def _is_live(part: object) -> bool:
    if type(part) is GeneratorType:
        return inspect.getgeneratorstate(part) != inspect.GEN_CLOSED
    names = {*map(type_name, classes.mro(type(part)))}
    # A stream in memory can be pickled until it is closed. Then it is a file like any other.
    in_memory = next((base for base in _IN_MEMORY if issubclass(type(part), base)), None)
    is_picklable = in_memory and attempt(in_memory.readable, part)[0]
    return bool(names & _LIVE_CLASSES) and not is_picklable
