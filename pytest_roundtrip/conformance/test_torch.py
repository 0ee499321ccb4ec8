"""Round-trip each object of the catalog, on each requested device."""

from collections.abc import Callable
from typing import Any

import pytest

torch = pytest.importorskip("torch", reason="the conformance suite checks torch")

from .. import _context  # noqa: E402
from .._api import Roundtrip  # noqa: E402
from .._options.known import Expectation, Known  # noqa: E402
from . import _faults  # noqa: E402
from ._case import Case, lookup  # noqa: E402
from ._catalog import CASES  # noqa: E402

# Many of these objects are deprecated or in beta, and say so.
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", CASES)
def test_survives(name: str, roundtrip: Roundtrip, roundtrip_device: str) -> None:
    case = CASES[name]
    if lookup(case.needs) is None:
        pytest.skip(f"this torch has no {case.needs}")
    if why := case.why_not(roundtrip_device.partition(":")[0]):
        pytest.skip(why)
    is_reference = (
        torch.__version__.split("+")[0] == _faults.REFERENCE_TORCH and roundtrip_device == "cpu"
    )
    faults = _faults.by_serializer(name, roundtrip_device)
    certain = _faults.by_serializer(name, roundtrip_device, _faults.CERTAIN_FAULTS)
    expected = [
        Expectation(serializer, Known(f.reason, f.kind))
        for serializer, f in dict.fromkeys([*faults.items(), *certain.items()])
    ]
    # Counted as met from the start, these can't fail the test by not happening.
    _context.current().defer(
        {e: True for e in expected if faults[e.serializer].uncertain or not is_reference}
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        obj, use = _prepare(case, roundtrip_device, is_reference)
        roundtrip(
            obj,
            serializers="default,torch_save,deepcopy",
            use=use,
            xfail={each: [e.known for e in expected if e.serializer == each] for each in faults},
        )


def _prepare(
    case: Case, device: str, is_reference: bool
) -> tuple[Any, Callable[[Any], object] | None]:
    """Other devices and releases lack some features, which is not a fault of serialization."""

    def on_device(function: Callable[..., Any], *args: object) -> Any:
        with torch.device(device):
            return function(*args)

    def use(obj: object) -> object:
        return on_device(case.use, obj) if case.use else None

    if is_reference:
        return on_device(case.build), use if case.use else None
    try:
        obj, spare = on_device(case.build), on_device(case.build)
    except Exception as error:
        pytest.skip(f"can't be built on {device}: {str(error).partition(chr(10))[0][:100]}")
    try:
        use(spare)
    except Exception:
        return obj, None
    return obj, use if case.use else None
