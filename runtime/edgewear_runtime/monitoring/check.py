"""`edgewear-runtime --check`: everything that the service needs, tried without serving."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue

import msgspec
from paho.mqtt.client import MQTTMessage

from edgewear.errors import InputError
from edgewear_runtime.config import Config
from edgewear_runtime.monitoring import access, health
from edgewear_runtime.mqtt import topics
from edgewear_runtime.sources.feeds import open_feeds
from edgewear_runtime.sources.mtconnect.roster import Roster
from edgewear_runtime.sources.mtconnect.sink import check_sink
from edgewear_runtime.sources.routes import subscriptions
from edgewear_runtime.state import statefile
from edgewear_runtime.state.promotions import Promotions
from edgewear_runtime.tools.bundles import Bundles

RETAINED_S = 0.3  # a retained message follows its subscription at once


def check(config: Config) -> Iterator[tuple[str, bool, str]]:
    """Each part, whether it is in order, and what was found. Safe beside a running service."""
    yield "config", True, f"node {config.node}, machines {', '.join(config.machines)}"
    parts: list[tuple[str, Callable[[], str]]]
    parts = [("bundle", partial(_bundles, config)), ("state", partial(_state, config))]
    try:
        config.check_sources()
        parts += [("broker", partial(_broker, config))] if config.broker else []
        parts += [
            ("source", partial(check_sink, config, agent)) for agent in config.mtconnect if agent.prefix
        ]
        parts += [("source", feed.check) for feed in open_feeds(config, Roster(config, {}), {})]
    except InputError as error:
        yield "source", False, str(error)
    for part, attempt in parts:
        try:
            yield part, True, attempt()
        except (InputError, OSError) as error:
            yield part, False, str(error)


def _bundles(config: Config) -> str:
    bundles = Bundles(config, Promotions(Path(config.state_dir)) if config.state_dir else None)
    return (
        "; ".join(
            f"{path} ({model.estimator.model_id}) passes its self-test on {model.backend}"
            for path, model in bundles.by_path.items()
        )
        or "none, so the advice rests on counts and load"
    )


def _state(config: Config) -> str:
    if not config.state_dir:
        raise InputError("no folder is set: give --state-dir, or `state_dir` in the config")
    folder = Path(config.state_dir).absolute()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest}: is not a folder that this user can write to")
    statefile.check(folder)
    return f"{folder} is writable, and what it holds is sound"


def _broker(config: Config) -> str:
    """A broker grants and acknowledges what it then throws away: only a message that comes back is proof."""
    broker, topic, filters = config.needs_broker(), topics.status(config.node), list(subscriptions(config))
    optional = [each for each in filters if each.endswith("/tags")]  # a machine may well send none
    heard: SimpleQueue[MQTTMessage] = SimpleQueue()

    def hear(message: MQTTMessage) -> None:
        if message.topic == topic:
            heard.put(message)

    with broker.session([*filters, topic], hear, optional) as client:
        # It repeats what the broker retains, or else says that the node is offline: neither misleads.
        status = msgspec.json.encode({"state": "offline", "node": config.node})
        with suppress(Empty):
            status = bytes(heard.get(timeout=RETAINED_S).payload) or status
        client.publish(topic, status, qos=1)
        try:
            deadline, echo = time.monotonic() + access.ECHO_S, None
            while not echo or echo.retain or echo.payload != status:
                echo = heard.get(timeout=max(deadline - time.monotonic(), 0))
        except Empty:
            raise InputError(f"{broker.url}: {access.unechoed(topic)}") from None
    # Trying a wear topic would show readers a false estimate. A running service has tried it with true ones.
    trouble = health.ailment(Path(config.state_dir)) if config.state_dir else None
    if trouble and trouble.startswith(access.KEPT):
        raise InputError(trouble)
    return f"{broker.url} accepts the login and the subscriptions, and a message sent to it came back"
