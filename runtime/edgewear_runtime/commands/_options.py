"""Command-line options that several commands share. Imports only click until a command runs."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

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

    from edgewear_runtime.config import SECRETS, Agent, Config, credential, load_config
    from edgewear_runtime.mqtt.broker import Broker

    config = load_config(path) if path else Config()
    values = msgspec.structs.asdict(config)
    login = msgspec.structs.asdict(config.broker) if config.broker else {}
    login |= {key: credential(value) if key in SECRETS else value for key, value in broker.items() if value}
    if urls := overrides.pop("mtconnect", None):
        values["mtconnect"] = tuple(Agent(url=url) for url in dict.fromkeys(urls))
    for agent in values["mtconnect"]:
        if agent.prefix:  # its documents come through a broker, which is then ours too
            login.setdefault("url", "://".join(urlsplit(agent.url)[:2]))
    if login and "url" not in login:
        raise click.UsageError("a login needs --broker")
    if not (path or login or values["mtconnect"]):
        raise click.UsageError(f"give --broker{', --mtconnect' * (urls is not None)} or --config")
    values["broker"] = Broker(**login) if login else None
    values |= {key: value for key, value in overrides.items() if value is not None}
    for key, variable in (("state_dir", "STATE_DIRECTORY"), ("cache_dir", "CACHE_DIRECTORY")):
        values[key] = values.get(key) or os.environ.get(variable)
    return Config(**values)
