import json

import pytest
from support import suite


@pytest.fixture
def scan(pytester, run_here):
    """Scans a suite with a test for each body. Returns the JSON report's scan, with the output."""

    def scan(*bodies, flags=(), fails=False):
        tests = (f"def test_{number}():\n    {body}\n" for number, body in enumerate(bodies))
        imports = "import pytest, shop, threading\nfrom unittest import mock\n"
        pytester.makepyfile(shop=suite("shop_library"), test_shop=imports + "".join(tests))
        result = run_here("-q", "--roundtrip-scan=shop", "--roundtrip-report=report.json", *flags)
        result.assert_outcomes(passed=len(bodies))
        found = json.loads((pytester.path / "report.json").read_text())["scan"]
        assert (result.ret, bool(found["errors"]) and not fails) == (
            fails or bool(found["findings"]),
            0,
        )
        return found | {"lines": result.outlines}

    return scan
