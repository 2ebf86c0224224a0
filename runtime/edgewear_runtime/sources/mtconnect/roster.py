"""Which agent's device each machine is. Agents often give their devices the same name."""

from collections.abc import Mapping

from edgewear_runtime.config import Agent, Config
from edgewear_runtime.sources.controller import Followed
from edgewear_runtime.sources.mtconnect.devices import Device


class Roster:
    def __init__(self, config: Config, stored: Mapping[str, Followed]) -> None:
        self.config, urls = config, {agent.url for agent in config.mtconnect}
        self.owners = {name: state.source for name, state in stored.items() if state.source in urls}
        self.owners |= {name: each.opcua.url for name, each in config.machines.items() if each.opcua}

    def enrol(
        self, agent: Agent, devices: list[Device]
    ) -> tuple[dict[str, list[tuple[str, str]]], list[str]]:
        """The machines and tags of each item's id, and why any device was left out."""
        items: dict[str, list[tuple[str, str]]] = {}
        flaws, taken = [], set()
        for device in devices:
            known_as = (device.machine, *(name + device.suffix for name in device.names))
            name = next((agent.names[each] for each in known_as if each in agent.names), device.machine)
            if not self.config.machine(name):
                continue
            if name in taken or self.owners.setdefault(name, agent.url) != agent.url:
                flaws.append(
                    f"machine {name} is read from {self.owners[name]} already: rename one in `names`"
                )
                continue
            taken.add(name)
            for tag, item in device.items.items():
                items.setdefault(item.get("id", ""), []).append((name, tag))
        items.pop("", None)
        return items, flaws
