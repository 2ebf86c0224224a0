"""A file whose age tells a container's health check whether the service is working. No heavy imports."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

BEAT_S, STALE_S = 5.0, 20.0
WAITING = "the service waits for its status to come back from the broker"
UNKNOWN = "no service is connected and saving its state here"


def beat(state_dir: Path, trouble: str | None) -> None:
    with contextlib.suppress(OSError):  # a disk that refuses leaves the file stale, which is the truth
        if trouble:
            (state_dir / "heartbeat").unlink(missing_ok=True)
            (state_dir / "trouble").write_text(trouble, "utf-8")
        else:
            (state_dir / "heartbeat").touch()
            (state_dir / "trouble").unlink(missing_ok=True)


def ailment(state_dir: Path) -> str | None:
    """Why the service of this folder is not working, or None if it is."""
    settle(lambda: _said(state_dir) == WAITING)
    return _said(state_dir)


def settle(waiting: Callable[[], bool]) -> None:
    """One who asks on seeing the service come online is a moment ahead of its proof."""
    deadline = time.monotonic() + 1
    while waiting() and time.monotonic() < deadline:
        time.sleep(0.01)


def _said(state_dir: Path) -> str | None:
    for name in ("heartbeat", "trouble"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - (state_dir / name).stat().st_mtime < STALE_S:
                return None if name == "heartbeat" else (state_dir / name).read_text("utf-8") or UNKNOWN
    return UNKNOWN
