"""A file whose age tells a container's health check whether the service is working. No heavy imports."""

import contextlib
import time
from pathlib import Path

BEAT_S, STALE_S = 5.0, 20.0


def beat(state_dir: Path, healthy: bool) -> None:
    with contextlib.suppress(OSError):  # a disk that refuses leaves the file stale, which is the truth
        if healthy:
            (state_dir / "heartbeat").touch()
        else:
            (state_dir / "heartbeat").unlink(missing_ok=True)


def is_healthy(state_dir: Path) -> bool:
    try:
        return time.time() - (state_dir / "heartbeat").stat().st_mtime < STALE_S
    except FileNotFoundError:
        return False
