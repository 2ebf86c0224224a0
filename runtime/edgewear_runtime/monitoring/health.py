"""A file whose age tells a container's health check whether the service is working. No heavy imports."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

from edgewear.errors import InputError
from edgewear.output.files import replacing

BEAT_S, STALE_S = 5.0, 20.0
PROOF_S = 5.0  # by then the service has its proof, or says what is wrong
WAITING = "the service waits for its status to come back from the broker"
UNKNOWN = "no service is connected and saving its state here"


def beat(state_dir: Path, trouble: str | None) -> None:
    # A disk that refuses leaves the file stale, which is the truth.
    with contextlib.suppress(OSError, InputError):
        if trouble:
            (state_dir / "heartbeat").unlink(missing_ok=True)
            with replacing(state_dir / "trouble") as draft:  # or a check could read it half written
                draft.write_text(trouble, "utf-8")
        else:
            (state_dir / "heartbeat").touch()
            (state_dir / "trouble").unlink(missing_ok=True)


def ailment(state_dir: Path) -> str | None:
    """Why the service of this folder is not working, or None if it is."""
    settle(lambda: _said(state_dir) == WAITING)
    return _said(state_dir)


def settle(waiting: Callable[[], bool]) -> None:
    """One who asks on seeing the service come online is a moment ahead of its proof."""
    deadline = time.monotonic() + PROOF_S
    while waiting() and time.monotonic() < deadline:
        time.sleep(0.01)


def _said(state_dir: Path) -> str | None:
    for name in ("heartbeat", "trouble"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - (state_dir / name).stat().st_mtime < STALE_S:
                return None if name == "heartbeat" else (state_dir / name).read_text("utf-8")
    return UNKNOWN
