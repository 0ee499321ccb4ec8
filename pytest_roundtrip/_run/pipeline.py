"""Take one serializer through its steps: dump, load, compare, print, use and drop."""

from dataclasses import replace
from functools import partial
from typing import Any, Final

from xxhash import xxh3_128_digest

from .._attempt import attempt
from .._diagnose.loads import Rebuilding
from .._diagnose.search import Culprit
from .._guard.definitions import definitions_kept
from .._guard.harm import DROP, DUMP, USE, Harm, Refused
from .._guard.owned import positions_kept
from .._guard.predict import PredictedCrash
from .._serializers.base import Codec
from .._serializers.capsules import DoubleFree
from .._snapshot.model import NO_OBJECT, Recording
from .._snapshot.places import place_of_cell
from .._text import describe_error, short_name
from .._use import probes
from . import comparison, new_process, refusal
from .guard import OWN_WORK_SECONDS, Guard
from .original import Original
from .result import SerializerResult

UNGUARDED: Final = Guard()
SEARCH: Final = "the search for the part to blame"
# Of the notes, only a lost gradient is damage when it happens to the original.
_DAMAGING_TOPICS: Final = ("grad",)


def run_serializer(
    original: Original, codec: Codec, guard: Guard = UNGUARDED, keeps_copy: bool = False
) -> SerializerResult:
    """`keeps_copy` is for an inert object, whose copy is still as good as new after printing."""
    run = _Run(original, codec, guard)
    result = run.steps()
    guard.before_drop(run.copy, original)
    guard.step(codec.name, DROP)
    copy = run.copy if keeps_copy else NO_OBJECT
    if guard.is_active:
        result = result.as_plain_data()
    del run
    harm, warned = guard.finish()
    ignores = frozenset(original.rules.ignore.used)
    result = replace(result, copy=copy, warnings=warned, ignores_used=ignores)
    return with_blocked_actions(result, original.record, harm)


def dump(original: Original, codec: Codec) -> tuple[Any, BaseException | None]:
    with positions_kept(original.files):
        return attempt(codec.dumps, original.obj)


def load(original: Original, codec: Codec, data: Any) -> tuple[Any, BaseException | None]:
    if original.is_inert_under(codec):
        return attempt(codec.loads, data)
    with definitions_kept(data):
        return attempt(codec.loads, data)


def with_blocked_actions(
    result: SerializerResult, record: Recording, harm: list[Harm]
) -> SerializerResult:
    for step, position, action in harm:
        place = place_of_cell(record, position)
        if step == DROP:
            result = result.failing("entangled", place, f"the copy's finalizer would {action}")
        else:
            doer = f"the {step}" if step in (DUMP, "load") else step
            result = result.failing("mutation", place, f"{doer} would {action}")
    return replace(result, harmful=True) if harm else result


def with_mutations(
    result: SerializerResult, before: Original, after: Recording
) -> SerializerResult:
    """Add how the serializer changed the original."""
    is_refusal = result.serializer in before.options.raises and not result.findings
    blank = SerializerResult(result.serializer)
    changes = before.changes_in(after)
    damage = blank.differing("refusal" if is_refusal else "mutation", changes, _DAMAGING_TOPICS)
    if not damage.findings:
        return result
    found = (
        replace(each, message=f"the dump changed the original: {each.message}", topic=None)
        for each in damage.findings
    )
    return replace(result, findings=(*found, *result.findings), harmful=True)


class _Run:
    def __init__(self, original: Original, codec: Codec, guard: Guard) -> None:
        self.original, self.codec, self.guard = original, codec, guard
        self.options, self.search = original.options, original.search
        self.step = partial(guard.step, codec.name)
        # Held until the last step, so that finalizers run there.
        self.copy: Any = NO_OBJECT
        self.held: list[object] = []

    def steps(self) -> SerializerResult:
        original, codec, result = self.original, self.codec, SerializerResult(self.codec.name)
        self.step(DUMP)
        data, error = dump(original, codec)
        if error is not None:
            return self._dump_failed(result, error)
        if codec.dump_makes_copy:
            self.held.append(data)
        if codec.name in self.options.raises:
            return self._not_refused(result, data)
        if original.record.has_hidden_state and type(data) is bytes:
            result = replace(result, dump_digest=xxh3_128_digest(data))
        if not codec.stored:
            result = comparison.with_size_note(result, original, data)
        if new_process.is_needed(original, codec):
            return self._elsewhere(result, data)
        self.step("load")
        copy, error = load(original, codec, data)
        if error is not None:
            return self._load_failed(result, data, error)
        self.copy = copy
        del data
        return self._examine(replace(result, loaded=True))

    def _examine(self, result: SerializerResult) -> SerializerResult:
        original = self.original
        self.step("reading the copy", OWN_WORK_SECONDS)
        result, recording = comparison.of_live_copy(result, original, self.codec, self.copy)
        self.held.append(recording)
        if result.entangled or self.copy is original.obj or original.before_use:
            return replace(result, entangled=result.entangled or self.copy is original.obj)
        if self.options.probe and self.options.compare == "all":
            probed = probes.run(recording, lambda action: self.step(f"{action} the copy"))
            result = replace(result, probed=tuple(probed)) if probed else result
        if original.call and not self.guard.is_active:
            self.step(USE)
            result = replace(result, used=original.call.on_copy(self.copy))
        return result

    def _elsewhere(self, result: SerializerResult, data: Any) -> SerializerResult:
        original, codec = self.original, self.codec
        result = replace(result, suffix=new_process.suffix(codec))
        reply = new_process.load(original, codec, data, self.guard)
        if reply.snapshot is not None:
            self.step("reading the copy", OWN_WORK_SECONDS)
            result = replace(result, loaded=True, probed=reply.probed, used=reply.used)
            result = comparison.of_remote_copy(
                result,
                original,
                codec,
                reply.snapshot,
                reply.stale_hashes,
                partial(self._load_here, data),
            )
        if reply.harm:
            return with_blocked_actions(result, original.record, reply.harm)
        self.step(SEARCH, OWN_WORK_SECONDS)
        if reply.exit:
            numbering = self.search.numbering(codec) if reply.rebuilding else {}
            culprit = self.search.rebuilt_part(reply.rebuilding, numbering)
            result = result.failing_at(reply.exit.kind, culprit, reply.exit.describe(reply.step))
            return replace(result, harmful=True)
        if reply.error:
            error = reply.error.rebuild()
            result = self._not_rebuilt(result, reply.rebuilding, reply.error.description, error)
            return replace(result, remote_error=reply.error)
        return result

    def _load_here(self, data: Any) -> Any:
        self.step("load")
        copy, error = load(self.original, self.codec, data)
        self.step("reading the copy", OWN_WORK_SECONDS)
        self.copy = NO_OBJECT if error else copy
        return self.copy

    def _dump_failed(self, result: SerializerResult, error: BaseException) -> SerializerResult:
        self.guard.saw(error)
        if isinstance(error, Refused):
            return result
        original, expected = self.original, self.options.raises.get(self.codec.name)
        culprit = self.search.dump_error(self.codec, error)
        if crash := _as_crash(error, DUMP):
            return replace(result.failing_at("crash", culprit, crash, error), harmful=True)
        if expected:
            why = refusal.objection(error, original.obj, culprit, expected, self.options.match)
            part = culprit.type_name if why and why.names_part else ""
            return (
                result.failing("refusal", culprit.place, why.text, error, part=part)
                if why
                else result
            )
        result = self._undumpable(result, culprit, error)
        if not culprit.is_root:
            self.guard.keep(result.as_plain_data())
            self.step(SEARCH)
            with positions_kept(original.files):
                for other, its_error in self.search.further_dump_errors(self.codec, culprit):
                    result = self._undumpable(result, other, its_error)
        return result

    def _undumpable(
        self, result: SerializerResult, culprit: Culprit, error: BaseException
    ) -> SerializerResult:
        deliberate = refusal.is_clean(error, culprit)
        return result.failing_at(
            "dump", culprit, describe_error(error), error, deliberate=deliberate
        )

    def _not_refused(self, result: SerializerResult, data: Any) -> SerializerResult:
        wanted = f"expected the dump to raise {refusal.names(self.options.raises[self.codec.name])}"
        self.step("load")
        self.copy, error = load(self.original, self.codec, data)
        root = self.search.root()
        if error is None or isinstance(error, Refused):
            return result.failing("refusal", root.place, f"was accepted; {wanted}")
        if crash := _as_crash(error, "load"):
            return replace(result.failing_at("crash", root, crash, error), harmful=True)
        message = f"refused only on load, with {describe_error(error)}; {wanted}"
        return result.failing("refusal", root.place, message, error)

    def _load_failed(
        self, result: SerializerResult, data: Any, error: BaseException
    ) -> SerializerResult:
        self.guard.saw(error)
        if isinstance(error, Refused):
            return result
        with definitions_kept(data):
            step = self.search.load_error(self.codec, data, error)
        return self._not_rebuilt(result, step, describe_error(error), error)

    def _not_rebuilt(
        self, result: SerializerResult, step: Rebuilding | None, text: str, error: BaseException
    ) -> SerializerResult:
        has_number = step is not None and step.number is not None
        culprit = self.search.rebuilt_part(
            step, self.search.numbering(self.codec) if has_number else {}
        )
        if crash := _as_crash(error, "load"):
            return replace(result.failing_at("crash", culprit, crash, error), harmful=True)
        name = step.name if step else culprit.type_name
        if has_number and short_name(culprit.type_name) not in name and not self.codec.stored:
            name = f"{culprit.type_name} with {name}"
        return result.failing("load", culprit.place, f"rebuilding {name} raised {text}", error)


def _as_crash(error: BaseException, step: str) -> str | None:
    if isinstance(error, PredictedCrash):
        return f"{error} during {step}; predicted, since no child process could try it"
    if isinstance(error, DoubleFree):
        return str(error)
    if isinstance(error, SystemExit):
        status = error.code if isinstance(error.code, int) else int(error.code is not None)
        return f"exit status {status} during {step}, by {describe_error(error)}"
    return None
