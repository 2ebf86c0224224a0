"""Tell systemd how the service is doing, by the protocol of sd_notify(3)."""

import contextlib
import os
import socket


def notify(message: str) -> None:
    """Send a message such as ``READY=1`` or ``WATCHDOG=1``. Does nothing outside systemd.

    Never blocks or raises: if a message is lost, systemd's own timeouts deal with it.
    """
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # Linux's abstract namespace
        address = "\0" + address[1:]
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)
        sender.sendto(message.encode(errors="replace"), address)


def watchdog_interval_s() -> float | None:
    """How often to send ``WATCHDOG=1``, or None if systemd does not watch this process.

    This is a third of the unit's ``WatchdogSec``, so that one late message is forgiven.
    """
    timeout_us = int(os.environ.get("WATCHDOG_USEC") or 0)
    watched = int(os.environ.get("WATCHDOG_PID") or os.getpid())
    return timeout_us / 3e6 if timeout_us and watched == os.getpid() else None
