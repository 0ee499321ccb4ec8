"""Run Python on the simulated runtime: `python run.py -m pytest ...`."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(sys.prefix, "cuda-simulation")
SITE = Path(sysconfig.get_path("purelib"))
# torch's CUDA build brings NVIDIA's headers along.
HEADERS = [SITE / "nvidia/cu13/include", SITE / "triton/backends/nvidia/include"]


def build(source, library):
    includes = [f"-I{folder}" for folder in HEADERS]
    command = ["gcc", "-shared", "-fPIC", *includes, f"-Wl,-soname,{library}"]
    subprocess.run([*command, HERE / source, "-o", BUILD / library], check=True)


if __name__ == "__main__":
    BUILD.mkdir(exist_ok=True)
    build("runtime.c", "simulated_runtime.so")
    build("driver.c", "libcuda.so.1")
    environment = os.environ | {
        "LD_PRELOAD": str(BUILD / "simulated_runtime.so"),
        "LD_LIBRARY_PATH": str(BUILD),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")])),
        "CUDA_IS_SIMULATED": "1",
    }
    os.execve(sys.executable, [sys.executable, *sys.argv[1:]], environment)
