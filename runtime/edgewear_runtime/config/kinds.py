"""The kinds of value that the tables of a config hold."""

import re
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from edgewear.errors import InputError
from edgewear.estimator.measurements import LEAST_UM

Positive = Annotated[float, Meta(gt=0, le=1e12)]
Micrometres = Annotated[float, Meta(ge=LEAST_UM, le=1e12)]  # so that a limit in mm is refused
Finite = Annotated[float, Meta(ge=-1e30, le=1e30)]
Count = Annotated[int, Meta(gt=0)]


class Table(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


def check_url(url: str, what: str, *schemes: str) -> None:
    if "@" in url:  # not echoed, since it may hold a password
        raise InputError(f"the URL of {what} must not hold a login")
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and not re.search(r"[ ?#]", url)
        if plain and parts.scheme in schemes and (parts.hostname or "").encode("idna") and parts.port != 0:
            return
    raise InputError(f"{url[:200]!r} cannot be {what}: write {schemes[0]}://HOST:PORT")
