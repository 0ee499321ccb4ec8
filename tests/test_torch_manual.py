"""The examples in the README and in docs/ run as users would run them."""

import re
from pathlib import Path

import pytest

pytest.importorskip("torch")
ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_every_example_passes(pytester, run_plain):
    blocks = {
        f"test_{page.stem.replace('-', '_')}_{number}": code
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        for number, code in enumerate(
            re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
        )
    }
    pytester.makepyfile(**blocks)
    result = run_plain("--roundtrip-store=v1", "-W", "default")
    assert result.ret == pytest.ExitCode.OK
    assert result.parseoutcomes()["passed"] >= len(blocks) > 10
