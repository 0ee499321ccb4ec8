"""What needs live objects in the test's process: copies to use and to return, and an exception."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from .._attempt import without_machinery
from .._serializers.base import Codec
from .._snapshot.model import NO_OBJECT
from .._text import describe_error
from .._use import probes
from . import inline, new_process
from .original import Original
from .result import Results, SerializerResult
from .round import Round


def _copy_or_findings(
    original: Original, codec: Codec, result: SerializerResult
) -> tuple[Any, SerializerResult]:
    """Return a copy. If that fails here, as it didn't in the child, the result says how."""
    copy, error = original.copy_by(codec)
    if error is None:
        return copy, result
    here = original.with_options(new_process=False, use=None)
    again = inline.run_inline(here, replace(codec, loads_in_worker=False))
    if not again.findings:  # it fails only now and then
        again = again.failing("load", original.search.root().place, describe_error(error), error)
    return NO_OBJECT, result._replace(findings=(*result.findings, *again.findings))


def run_use_on_copy(original: Original, codec: Codec, result: SerializerResult) -> SerializerResult:
    """Add what `use` does with a copy, unless it has run on one already."""
    if (
        not (original.use_runner and result.loaded)
        or result.used
        or result.is_harmful
        or result.entangled
    ):
        return result
    with inline.freeing_the_device(original):
        copy, result = _copy_or_findings(original, codec, result)
        if copy is not NO_OBJECT:
            result = result._replace(
                used=inline.without_the_copy(original, original.use_runner.on_copy(copy))
            )
        del copy
    return result


def result_to_copy(
    original: Original, codecs: Mapping[str, Codec], results: Results
) -> SerializerResult | None:
    """Choose the last serializer that passed."""
    options = original.options
    usable = [result for result in results.values() if result.loaded and not result.is_harmful]
    # One that is expected to fail may yet do so in use. A baseline may accept any of them.
    usable.sort(key=lambda each: (not each.findings, each.serializer not in options.xfail))
    if not usable:
        return None
    has_baseline = options.is_in_baseline is not None
    may_be_accepted = has_baseline or codecs[usable[-1].serializer].reads_stored_file
    return usable[-1] if may_be_accepted or not usable[-1].findings else None


def unused_copy(
    original: Original,
    codecs: Mapping[str, Codec],
    results: Results,
    pickles: Mapping[str, bytes],
    cleanup: ExitStack,
) -> tuple[Any, Results]:
    """Return a copy for the caller, or NO_OBJECT, and the results.

    `pickles` has dumps that were made anyway, by serializer.
    """
    if (result := result_to_copy(original, codecs, results)) is None:
        return NO_OBJECT, results
    codec = codecs[result.serializer]
    if new_process.is_needed(original, codec) and original.needs_guard(codec):
        # So far it has been loaded only in the other interpreter.
        local = original.with_options(new_process=False, use=None)
        here = replace(codec, loads_in_worker=False)
        tried = Round(local, [here], cleanup).all_results()[codec.name]
        if tried.is_harmful:
            findings = (*result.findings, *tried.findings)
            return NO_OBJECT, results | {codec.name: result._replace(findings=findings)}
    if codec.name in pickles:
        copy, error = original.load(codec, pickles[codec.name])
        if error is None:
            return copy, results
    copy, result = _copy_or_findings(original, codec, result)
    return copy, results | {codec.name: result}


def attach_real_exception(
    original: Original, codecs: Mapping[str, Codec], results: Results
) -> Results:
    """Run one failure again here, to get a real traceback for the report and for `--pdb`."""
    candidates = [
        (finding, result)
        for result in results.values()
        for finding in result.findings
        if finding.kind in ("dump", "load", "refusal", "use")
        and not result.is_harmful
        and result.serializer not in original.options.xfail
    ]
    if not candidates:
        return results
    messages = Counter(finding.message for finding, _ in candidates)
    finding, result = max(candidates, key=lambda pair: messages[pair[0].message])
    if finding._error is not None or (result.was_in_other_interpreter and not result.remote_error):
        return results
    if result.remote_error:
        error = result.remote_error.rebuild()
    else:
        copy, error = original.copy_by(codecs[result.serializer])
        if error is None and finding.kind == "use":
            probed = probes.run(original.recorder.record(copy))
            error = next((each.error for each in probed if each.error), None)
    found = replace(finding, _error=None if error is None else without_machinery(error))
    findings = tuple(found if each is finding else each for each in result.findings)
    return results | {result.serializer: result._replace(findings=findings)}
