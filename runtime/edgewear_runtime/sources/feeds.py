"""The feeds that a config asks for. Their libraries are imported only then."""

from collections.abc import Mapping
from pathlib import Path

from edgewear.errors import InputError
from edgewear_runtime.config import Config
from edgewear_runtime.sources.controller import Followed
from edgewear_runtime.sources.feed import Feed
from edgewear_runtime.sources.mtconnect.roster import Roster


def open_feeds(config: Config, roster: Roster, stored: Mapping[str, Followed]) -> list[Feed]:
    """Not yet started."""
    feeds: list[Feed] = []
    if agents := [agent for agent in config.mtconnect if not agent.prefix]:
        from edgewear_runtime.sources.mtconnect.agent import HttpAgent

        feeds += [HttpAgent(agent, roster, stored) for agent in agents]
    if servers := {name: machine for name, machine in config.machines.items() if machine.opcua}:
        try:
            from edgewear_runtime.sources.opcua import OpcUaServer
        except ImportError as error:
            raise InputError("OPC UA needs an extra: pip install 'edgewear[opcua]'") from error
        if not config.state_dir:
            raise InputError("OPC UA keeps its certificates with the state: give --state-dir")
        feeds += [OpcUaServer(name, machine, Path(config.state_dir)) for name, machine in servers.items()]
    return feeds
