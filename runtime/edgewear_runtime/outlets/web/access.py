"""Who may ask what of the page."""

import ipaddress
import os
import re
import secrets
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from edgewear.errors import InputError
from edgewear_runtime.config import HttpSettings

TOKEN_FILE = "http-token"  # in the state folder


def load_token(settings: HttpSettings, state_dir: Path) -> str:
    """The buttons' token: from the configured file, or else made at the first start."""
    path = Path(settings.token_file or state_dir / TOKEN_FILE)
    if not settings.token_file and not (path.exists() and path.stat().st_size):
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            print(secrets.token_hex(12), file=file)
    token = path.read_text("utf-8-sig", "replace").strip()
    if not re.fullmatch(r"[!-~]{12,256}", token):
        raise InputError(f"{path}: a token is one line of 12 to 256 ASCII characters, with no spaces")
    return token


def is_our_name(host_header: str, settings: HttpSettings) -> bool:
    """False for a name that another site may have pointed at this address (DNS rebinding)."""
    try:
        name = (urlsplit(f"//{host_header}").hostname or "").rstrip(".")
    except ValueError:
        return False
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    configured = ("localhost", settings.address()[0], *settings.names)
    return name in map(str.lower, configured) or name in _own_names()


@cache
def _own_names() -> list[str]:
    return [
        name.lower() for name in (socket.gethostname(), f"{socket.gethostname()}.local", socket.getfqdn())
    ]


def is_same_site(origin_header: str | None, host_header: str) -> bool:
    """Browsers name the page that sends a POST. Scripts name none, and the token alone decides."""
    return origin_header in (None, f"http://{host_header}", f"https://{host_header}")
