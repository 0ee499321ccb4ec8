"""A slow check shows a sign of life on a terminal, and is named in the summary."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

SLOW = """
    import time

    class Slow:
        def __reduce_ex__(self, protocol):
            time.sleep(5.5 * (protocol == 0))
            return Slow, ()

    def test_it(roundtrip):
        roundtrip(Slow(), serializers="pickle0,pickle5")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a pseudo-terminal")
def test_a_terminal_shows_the_serializer(pytester):
    pytester.makepyfile(SLOW)
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as output:
        command = [sys.executable, "-m", "pytest", "-q", "--color=no"]
        subprocess.run(command, stdout=output, stderr=output, check=True, timeout=120)
        os.set_blocking(screen, False)
        text = b"".join(iter(lambda: shown.read(1 << 16), None)).decode()
    assert "[pickle0, 5 s]" in text


def test_a_log_gets_only_the_summary(pytester, run_plain):
    pytester.makepyfile(SLOW)
    text = " ".join(run_plain().outlines).replace(" | ", " ")
    assert "\x1b" not in text
    assert "The slowest checks:" in text
    assert 'protocols 0 to 2 took most of that, and protocols="3-5" leaves them out' in text
