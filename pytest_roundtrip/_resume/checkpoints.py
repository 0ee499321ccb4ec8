"""Choose the checkpoints to resume from, and copy them."""

from typing import Final

from .._errors import OptionError
from .._system import files
from .._system.real import glob, os, shutil
from .._text import clip, plural

MOST_RESUMED: Final = 8
_MOST_LISTED: Final = 8


def written(folder: str, pattern: str) -> list[str]:
    """Return the names that match, in order, without those inside a folder that matches."""
    found = glob.glob(pattern, root_dir=folder, recursive=True)
    names = {os.path.normpath(name) for name in found if os.path.exists(os.path.join(folder, name))}
    names.discard(os.curdir)
    outer = (n for n in names if not any(n.startswith(other + os.sep) for other in names))
    return sorted(outer, key=files.natural_order)


def to_resume(folder: str, pattern: str) -> tuple[list[str], str | None]:
    """Return the names to resume from, and a remark if some are left out."""
    names = written(folder, pattern)
    if len(names) < 2:
        everything = written(folder, "*")
        listed = ", ".join(clip(repr(name), 60) for name in everything[:_MOST_LISTED]) or "nothing"
        raise OptionError(
            f"train wrote {plural(len(names), 'checkpoint')} matching {pattern!r}, and resuming "
            "needs two, since nothing follows the last. Make it save into `folder` every few "
            "steps and keep each file, or pass another pattern, such as checkpoints='**/*.ckpt'. "
            f"The folder holds {listed}"
        )
    first, *rest = names[:-1]
    if len(rest) < MOST_RESUMED:
        return [first, *rest], None
    spread = (rest[n * len(rest) // (MOST_RESUMED - 1) - 1] for n in range(1, MOST_RESUMED))
    remark = (
        f"of {len(rest) + 1:,} checkpoints, the first and {MOST_RESUMED - 1} others were resumed"
    )
    return [first, *spread], remark


def copy(folder: str, name: str, target_folder: str) -> str:
    """Copy a checkpoint under its own name, with what its links lead to. Returns the path."""
    source, target = os.path.join(folder, name), os.path.join(target_folder, name)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.isdir(source):
        shutil.copytree(source, target, ignore_dangling_symlinks=True)
    else:
        shutil.copy2(source, target)
    return target
