"""Checks under `torchrun -m pytest`. Two agents on this machine stand for two machines."""

import socket
import subprocess
import sys

import pytest
from support import suite

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="gloo is tested only on Linux")


@pytest.fixture
def port():
    """Bound but not listening: torchrun may listen on it, and the system gives it to no other."""
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.slow
def test_two_agents_agree_and_only_rank_0_writes(pytester, monkeypatch, port):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    agents = []
    for node in (0, 1):
        (machine := pytester.mkdir(f"machine{node}")).joinpath("test_it.py").write_text(
            suite("in_ranks")
        )
        command = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--nnodes=2",
            f"--node-rank={node}",
        ]
        command += ["--master-addr=127.0.0.1", f"--master-port={port}", "-m", "pytest", "-q", "-x"]
        command += ["--roundtrip-report=report.json", "--roundtrip-store=v1", "-pno:cacheprovider"]
        command += [
            "--roundtrip-baseline=known.json",
            "--roundtrip-update-baseline",
            "-k",
            "stored",
        ]
        agents.append((machine, command))

    def run_both(leave_out):
        started = [
            subprocess.Popen(
                command[: len(command) - leave_out], cwd=machine, stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT, text=True,
            )
            for machine, command in agents
        ]  # fmt: skip
        try:
            outputs = [agent.communicate(timeout=240)[0] for agent in started]
        finally:
            for agent in started:
                agent.terminate()
        assert [agent.returncode for agent in started] == [0, 0], "\n".join(outputs)
        return outputs

    assert all("8 passed" in output for output in run_both(leave_out=4))
    run_both(leave_out=0)
    written = [
        {p.name for p in machine.iterdir()} - {"test_it.py", "__pycache__"} for machine, _ in agents
    ]
    assert written == [{"report.json", "known.json", "summary.md", "__pickles__"}, set()]
