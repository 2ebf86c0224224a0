"""`edgewear-runtime --check`: everything that the service needs, tried without serving."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from edgewear.errors import InputError
from edgewear_runtime.config import Config
from edgewear_runtime.sources.feeds import open_feeds
from edgewear_runtime.sources.mtconnect.roster import Roster
from edgewear_runtime.sources.mtconnect.sink import check_sink
from edgewear_runtime.sources.routes import subscriptions
from edgewear_runtime.state import statefile
from edgewear_runtime.state.promotions import Promotions
from edgewear_runtime.tools.bundles import Bundles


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
    with config.needs_broker().session(list(subscriptions(config))):
        return f"{config.needs_broker().url} accepts the login and the subscriptions"
