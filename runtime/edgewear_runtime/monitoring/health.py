"""A file whose age tells a container's health check whether the service is working. No heavy imports."""

import contextlib
import time
from pathlib import Path

BEAT_S, STALE_S = 5.0, 20.0
UNKNOWN = "no service is connected and saving its state here"


def beat(state_dir: Path, trouble: str | None) -> None:
    with contextlib.suppress(OSError):  # a disk that refuses leaves the file stale, which is the truth
        (state_dir / ("heartbeat" if trouble else "trouble")).unlink(missing_ok=True)
        (state_dir / ("trouble" if trouble else "heartbeat")).write_text(trouble or "", "utf-8")


def ailment(state_dir: Path) -> str | None:
    """Why the service of this folder is not working, or None if it is."""
    for name in ("trouble", "heartbeat"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - (state_dir / name).stat().st_mtime < STALE_S:
                said = (state_dir / name).read_text("utf-8", "replace")
                return None if name == "heartbeat" else said or UNKNOWN
    return UNKNOWN
