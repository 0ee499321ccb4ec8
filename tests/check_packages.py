"""Install the source archive and the wheel, and run the README's first example with each."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run(*command, cwd):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True)


with tempfile.TemporaryDirectory() as folder:
    run(sys.executable, "-m", "build", "-q", "--outdir", "dist", ROOT, cwd=folder)
    example = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[0]
    Path(folder, "test_readme.py").write_text(example)
    run(sys.executable, "-m", "venv", "env", cwd=folder)
    python = next(Path(folder, "env").glob("[bS]*/python*"))
    run(python, "-m", "pip", "install", "-q", "--no-compile", "torch==2.13.0", "numpy", cwd=folder)
    source_archive, wheel = (next(Path(folder, "dist").glob(each)) for each in ("*.gz", "*.whl"))
    for package in (source_archive, wheel):
        run(python, "-m", "pip", "install", "-q", package, cwd=folder)
        run(python, "-m", "pytest", "-q", "test_readme.py", cwd=folder)
        run(python, "-m", "pip", "uninstall", "-q", "-y", "pytest-roundtrip", cwd=folder)
