"""The bundles in service, and which of them serves each pocket."""

import hashlib
import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np

from edgewear.bundle import load_bundle
from edgewear.errors import InputError
from edgewear.estimator import Estimator
from edgewear.estimator.idling import sense
from edgewear.features.names import DEFAULT
from edgewear.sensing import Cut, Observation, Sensing
from edgewear.sensing.narrowing import Place, narrowed, place_in
from edgewear.sensing.values import OWN, needed_columns, observe_values
from edgewear.signals.recording import find_channels, same_rate
from edgewear_runtime.config import Config, Machine, Pocket, Samples
from edgewear_runtime.history.life import Setup
from edgewear_runtime.passes.steps import FoundPass, Need
from edgewear_runtime.state.promotions import Promotions

FAR_LIMIT = 1.25  # times the greatest wear in training
log = logging.getLogger("edgewear")

Sensings = Callable[[str], Sensing | None]  # by id


@dataclass(frozen=True)
class Serving:
    estimator: Estimator
    backend: str
    need: Need
    sensing_id: str  # equal for models that measure a pass alike

    def measure(self, step: FoundPass, cut: Cut) -> tuple[Cut, str]:
        """The cut with what its waveform shows, and the id of how that was measured."""
        assert step.window is not None
        if OWN in self.estimator.spec.sensing.features:  # a shop's own values, which no waveform gives
            return replace(cut, reasons=(*cut.reasons, "wrong_channels")), self.sensing_id
        seen, more = sense(self.estimator.spec, step.window, step.length)
        reasons = tuple(dict.fromkeys(cut.reasons + more))
        return replace(cut, observation=seen, reasons=reasons), self.sensing_id

    def reads(self, its_sensing_id: str, sensings: Sensings) -> bool:
        """Whether a waveform that was measured in that way gave all that this model needs."""
        wanted = self.estimator.spec.sensing
        return its_sensing_id == self.sensing_id or bool(reusable(sensings(its_sensing_id), wanted))

    def readable(self, cut: Cut, its_sensing_id: str, sensings: Sensings) -> Cut:
        """A stored cut, as this model can read it. Named values suit any model that finds its own in them."""
        sensing = self.estimator.spec.sensing
        if its_sensing_id == self.sensing_id or (not its_sensing_id and cut.values is None):
            return cut
        if its_sensing_id and (place := reusable(sensings(its_sensing_id), sensing)):
            return replace(cut, observation=cut.observation and narrowed(cut.observation, *place))
        if its_sensing_id:
            return replace(cut, observation=None, reasons=("other_bundle",))
        if sensing.segment:
            return replace(cut, reasons=(*cut.reasons, "wrong_channels"))
        seen, more = observe_values(sensing, cut.values or {})
        return replace(cut, observation=seen, reasons=cut.reasons + more)


def reusable(was: Sensing | None, wanted: Sensing) -> Place | None:
    """Samples are converted to the units that a bundle states, so those must agree too."""
    if not (was and (place := place_in(was, wanted))):
        return None
    had = [dict(was.units).get(was.channels[row]) for row in place[0]]
    return place if had == list(map(dict(wanted.units).get, wanted.channels)) else None


def sensing_id(sensing: Sensing) -> str:
    return hashlib.sha256(msgspec.json.encode(sensing.identity())).hexdigest()[:8]


class Bundles:
    def __init__(
        self, config: Config, promotions: Promotions | None = None, loaded: Mapping[str, Serving] = {}
    ) -> None:
        """Load, self-test and warm up every bundle of the config, or raise InputError.

        Promoted bundles go before those. The ones in `loaded`, by path, are not read again.
        """
        self.config, self.loaded = config, dict(loaded)
        # By type and settings: the same settings with the new bundle.
        self.promoted: dict[tuple[str, Pocket], Pocket] = {}
        self.by_path: dict[str, Serving] = {}
        self.by_pocket: dict[Pocket, Serving] = {}
        self.problems: list[str] = []
        self.of = lru_cache(10_000)(self._find)
        for name, machine in config.machines.items():
            pockets = [config.pocket(machine, tool) for tool in (None, *machine.tools)]
            if not any(pocket.bundle for pocket in pockets):
                _check_unmodelled(name, machine)
            for pocket in pockets:
                if pocket.bundle:
                    self._add(pocket, pocket.bundle)
                    _check_fit(name, machine, pocket.bundle, self.by_path[pocket.bundle])
                    self._note_unconverted(name, machine, pocket.bundle)
        if promotions:
            self._take_up(promotions)
        self.loaded.clear()
        unread = min((model.need.window.of(0).start for model in self.by_path.values()), default=0)
        unread *= all(config.pocket(machine, None).bundle for machine in config.machines.values())
        for pocket, model in self.by_pocket.items():
            self.by_pocket[pocket] = replace(model, need=replace(model.need, unread=unread))

    def setup(self, machine: str, tool: str) -> Setup:
        pocket = self.config.pocket(self.config.machine(machine) or Machine(), tool)
        own = self.by_pocket[pocket].estimator if pocket.bundle else None
        bundle, levels = (own.model_id, own.spec.levels) if own else ("", None)
        name = pocket.type or f"{machine}/{tool}"
        return Setup(name, pocket.limit_um, bundle, levels, pocket.tool_price, pocket.change_price)

    def _find(self, machine: str, tool: str) -> Serving | None:
        pocket = self.config.pocket(self.config.machine(machine) or Machine(), tool)
        return self.by_pocket.get(self.promoted.get((pocket.type or f"{machine}/{tool}", pocket), pocket))

    def _take_up(self, promotions: Promotions) -> None:
        """A promoted bundle that cannot serve gives way to the one before it, and never stops the service."""
        try:
            promoted = promotions.read()
        except (InputError, OSError) as error:
            self.problems.append(f"No promoted bundle is in service: {error}")
            return
        for name, kept in promoted.items():
            for machine_name, machine, pocket in self._pockets_of(name):
                configured = self.by_pocket[pocket].estimator.model_id if pocket.bundle else ""
                for promotion in [each for each in reversed(kept) if each.serves(configured)]:
                    path = str(promotions.path(promotion))
                    try:
                        _check_fit(machine_name, machine, path, self._loaded(path))
                    except InputError as error:
                        self.problems.append(f"The bundle promoted for {name} was refused: {error}")
                        continue
                    self.promoted[name, pocket] = msgspec.structs.replace(pocket, bundle=path)
                    self._add(self.promoted[name, pocket], path)
                    break

    def _note_unconverted(self, name: str, machine: Machine, path: str) -> None:
        need = self.by_path[path].need
        stated = tuple(channel for channel, _ in need.units)
        for channel, how in machine.channels.items():
            used = find_channels(need.channels or (), (channel,))
            if used and how.unit and not (how.model_unit or find_channels(stated, (channel,))):
                problem = f"{Path(path).name} states no unit for {channel}, which {name} sends in {how.unit}"
                self.problems += {f"{problem}: give its model_unit"} - set(self.problems)

    def _pockets_of(self, name: str) -> list[tuple[str, Machine, Pocket]]:
        """A pocket with no declared type is a type of its own, called `machine/tool`."""
        config, (own_machine, _, own_tool) = self.config, name.partition("/")
        if own_tool and (machine := config.machine(own_machine)):
            pocket = config.pocket(machine, own_tool)
            return [] if pocket.type else [(own_machine, machine, pocket)]
        return [
            (machine_name, machine, config.pocket(machine, tool))
            for machine_name, machine in config.machines.items()
            for tool, pocket in machine.tools.items()
            if pocket.type == name
        ]

    def _loaded(self, path: str) -> Serving:
        if path not in self.loaded:
            self.loaded[path] = _load(path, self.config.backend, self.config.cache_dir)
        return self.loaded[path]

    def _add(self, pocket: Pocket, path: str) -> None:
        self.by_path[path] = self._loaded(path)
        if pocket not in self.by_pocket:
            model = self.by_path[path]
            plain = model.estimator
            limited = Estimator(plain.spec, plain.run, plain.model_id, pocket.limit_um, self.config.risk)
            self.by_pocket[pocket] = replace(model, estimator=limited)
            least, most = plain.spec.wear_range_um or (0, math.inf)
            if limited.limit_um and not least <= limited.limit_um <= FAR_LIMIT * most:
                self.problems.append(
                    f"The limit of {limited.limit_um:g} um is far outside the wear that {Path(path).name} "
                    f"was trained on, {least:.0f} to {most:.0f} um"
                )


def _load(path: str, backend_name: str, cache_dir: str | None) -> Serving:
    from edgewear.backends import open_backend  # a service with no bundle never needs onnxruntime

    bundle = load_bundle(path)
    backend = open_backend(bundle, backend_name, Path(cache_dir) if cache_dir else None)
    estimator, sensing = Estimator(bundle.spec, backend.run, bundle.id), bundle.spec.sensing
    seen = observe_values(sensing, dict.fromkeys(needed_columns(sensing), 1.0))[0]
    # A model retrained from passes with no sample rate has no use for the kernels, which compile slowly.
    of_values = OWN in sensing.features or (not sensing.rate_hz and "type" in bundle.spec.provenance)
    estimator.after_pass(estimator.new_life(), Cut(seen if of_values else _warm_up(sensing)))
    precision, why = (
        "INT8" if bundle.release.int8 else "FP32",
        backend.why and f". Chosen because {backend.why}",
    )
    log.info("bundle %s (%s, %s) is ready, and runs on %s%s", bundle.id, path, precision, backend.name, why)
    return Serving(estimator, backend.name, Need.of(sensing, bundle.spec.levels), sensing_id(sensing))


def plain_sensing(channels: tuple[str, ...], rate_hz: float | None) -> Sensing:
    """For a waveform with no bundle: as the default model measures it, so that one can be trained later."""
    return Sensing(channels, rate_hz, features=DEFAULT)


PLAIN_NEED = Need(sink=plain_sensing((), None).summaries)


def _check_unmodelled(name: str, machine: Machine) -> None:
    if machine.passes.by == "level" and not machine.passes.channel:
        raise InputError(
            f"machine {name!r} has no bundle to take levels from: set passes.channel and passes.on"
        )
    if machine.rate_hz or machine.samples != Samples() or machine.passes.channel:  # so waveforms will come
        _warm_up(plain_sensing(("noise",), 1.0))


def _warm_up(sensing: Sensing) -> Observation | None:
    """Compile the kernels now: done on the first pass, it would hold up every machine."""
    noise = np.sin(np.arange(len(sensing.channels) * 256) ** 2.0).reshape(-1, 256)
    return sensing.observe_window(noise, 256)


def _check_fit(name: str, machine: Machine, path: str, model: Serving) -> None:
    need = model.need
    if machine.rate_hz and need.rate_hz and not same_rate(machine.rate_hz, need.rate_hz):
        raise InputError(
            f"{path}: needs {need.rate_hz:g} Hz, but machine {name!r} has {machine.rate_hz:g} Hz"
        )
    if machine.passes.by == "level" and not machine.passes.channel and not need.levels:
        raise InputError(
            f"{path}: holds no levels, since its training recordings showed no idle stretches; "
            f"set passes.channel and passes.on for machine {name!r}"
        )
    for trained, unit in need.units:
        for row in find_channels(tuple(machine.channels), (trained,)) or ():
            try:
                list(machine.channels.values())[row].unit_factor(unit)
            except ValueError as error:
                raise InputError(f"{path}: channel {trained!r} of machine {name!r}: {error}") from error
    if machine.samples.channels:
        lists = (machine.samples.channels, tuple(machine.channels))
        if missing := [
            c for c in need.channels or () if not any(find_channels(each, (c,)) for each in lists)
        ]:
            raise InputError(f"{path}: needs channel {missing[0]!r}, which machine {name!r} does not list")
