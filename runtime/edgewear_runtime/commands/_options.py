"""Command-line options that several commands share. Imports only click until a command runs."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from edgewear_runtime.config import Config

LOGIN = {
    "username": "For the broker.",
    "password_file": "Holds the broker's password.",
    "ca_file": "Certificates to trust for mqtts://, in place of the system's.",
    "cert_file": "A client certificate.",
    "key_file": "Its key.",
}


def with_config(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --config, --broker and the login options. The command gets `read_config(**overrides)`."""

    @functools.wraps(command)
    def wrapped(config: str | None, broker: str | None, **given: Any) -> None:
        login = {key: given.pop(key) for key in LOGIN}
        command(read_config=functools.partial(_read_config, config, {"url": broker, **login}), **given)

    for key, words in reversed(LOGIN.items()):
        metavar = "FILE" if key.endswith("file") else "NAME"
        click.option(f"--{key.replace('_', '-')}", metavar=metavar, help=words)(wrapped)
    click.option("--broker", metavar="mqtt://HOST:PORT", help="Or mqtts:// for TLS.")(wrapped)
    return click.option("--config", metavar="FILE", help="The service's TOML config; flags override it.")(
        wrapped
    )


def _read_config(path: str | None, broker: dict[str, str | None], **overrides: Any) -> "Config":
    import msgspec

    from edgewear_runtime.config import SECRETS, Config, credential, load_config
    from edgewear_runtime.mqtt.broker import Broker

    if not path and not broker["url"]:
        raise click.UsageError("give --broker or --config")
    config = load_config(path) if path else None
    login = msgspec.structs.asdict(config.broker) if config else {}
    values = msgspec.structs.asdict(config) if config else {}
    login |= {key: credential(value) if key in SECRETS else value for key, value in broker.items() if value}
    values["broker"] = Broker(**login)
    values |= {key: value for key, value in overrides.items() if value is not None}
    for key, variable in (("state_dir", "STATE_DIRECTORY"), ("cache_dir", "CACHE_DIRECTORY")):
        values[key] = values.get(key) or os.environ.get(variable)
    return Config(**values)
