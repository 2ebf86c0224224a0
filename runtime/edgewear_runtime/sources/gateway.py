"""Turns one machine's samples, in whatever shape its gateway sends them, into frames."""

import base64
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import msgspec
import numpy as np

from edgewear.signals.names import SECONDS
from edgewear.signals.recording import find_channels
from edgewear_runtime import frames
from edgewear_runtime.config import Channel, Machine
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event
from edgewear_runtime.frames import Frame
from edgewear_runtime.sources import mapper, tags

JUMP_S = 10.0  # timestamps that are further out of step than this are a clock jump, not lost frames
MOST_VALUES = 4_000_000  # in a gateway's own JSON, which is read whole
MOST_PARTIAL = 256  # frames that still lack a channel
Units = tuple[tuple[str, str], ...]  # a channel and its unit
_any_json = msgspec.json.Decoder()


class Clock:
    """Numbers the samples of one topic that has no counter, by their timestamps or by counting."""

    def __init__(self, rate_hz: float, next_sample: int) -> None:
        self.rate_hz, self.next_sample = rate_hz, next_sample
        self.next_time: float | None = None
        self.recent: deque[tuple[float, int]] = deque(maxlen=MOST_PARTIAL)

    def place(self, time: float | None, length: int) -> tuple[int, str | None]:
        """A frame's first sample, and its fault."""
        first, fault = self.next_sample, None
        if time is not None and self.next_time is not None:
            ahead_s = time - self.next_time
            skipped = round(ahead_s * self.rate_hz / length) * length  # under half a frame is jitter
            if skipped < 0:
                if time in (known := dict(self.recent)):
                    return known[time], None
                if ahead_s > -JUMP_S and 0 <= first + skipped not in known.values():
                    return first + skipped, None  # overtaken by a later frame
            if skipped < 0 or (skipped and ahead_s > JUMP_S):
                fault = "clock_jump"
                self.recent.clear()
            first += max(skipped, 0)
        self.next_sample = first + length
        if time is not None:
            self.next_time = time + length / self.rate_hz
            self.recent.append((time, first))
        return first, fault


class Gateway:
    def __init__(self, machine: Machine, next_sample: int | None, units: Callable[[], Units] = tuple) -> None:
        """`next_sample` is as it stood before a restart. `units` gives the bundle's."""
        self.machine, self.shape, self.units = machine, machine.samples, units
        self.clocks: dict[str | None, Clock] = {}
        self.first_sample = 0 if next_sample is None else next_sample + 1  # the gap spoils an open pass
        self.partial: dict[int, dict[str, Frame]] = {}
        self.plan: tuple[Any, ...] | None = None  # how the last frame's channels were calibrated

    def interrupt(self) -> None:
        """Messages were lost. Counting cannot show that, so start again after a gap."""
        if self.clocks and not self.shape.time:
            self.first_sample = max(clock.next_sample for clock in self.clocks.values()) + 1
            self.clocks.clear()
            self.partial.clear()

    def frame(self, payload: bytes, channel: str | None) -> Frame | None:
        """None while other channels' messages are still to come."""
        if self.shape.format == "edgewear":
            frame = frames.decode(payload)
        else:
            try:
                frame = self._foreign_frame(payload, channel)
            except Refusal:
                self.interrupt()
                raise
        whole = frame if channel is None else self._joined(frame, channel)
        if whole and not whole.rate_hz:
            whole.rate_hz = self.machine.rate_hz
        return self._calibrated(whole) if whole and self.machine.channels else whole

    def placed(self, event: Event) -> Event:
        """The event with a `sample` for its `time`, where frames carry timestamps."""
        clock = next(iter(self.clocks.values()), None)
        if event.sample is not None or event.time is None or clock is None or clock.next_time is None:
            return event
        try:
            ahead = round((self._seconds(event.time) - clock.next_time) * clock.rate_hz)
        except ValueError as error:
            raise Refusal("malformed_event", f"`time` is {tags.shape(event.time)}, but {error}") from None
        return msgspec.structs.replace(event, sample=min(max(clock.next_sample + ahead, 0), 1 << 62))

    def _foreign_frame(self, payload: bytes, channel: str | None) -> Frame:
        shape, counter, time = self.shape, None, None
        names = (channel,) if channel else shape.channels
        if shape.format == "raw":
            with _reading("the message", payload):
                payload = _decoded(payload) if shape.base64 else payload
                samples = self._unpacked(payload[shape.header_bytes :], len(names))
            if shape.counter_at is not None:
                counter = int(np.frombuffer(payload, self._type(shape.counter_type), 1, shape.counter_at)[0])
        else:
            if len(payload) > MOST_VALUES and sum(map(payload.count, b",[{")) > MOST_VALUES:
                raise Refusal("message_too_large", f"a JSON document may hold {MOST_VALUES:,} values")
            with _reading("the message", payload, "must be JSON"):
                document = frames.parse_json(payload, _any_json)
            with _at(document, shape.data) as data:
                names, samples = self._table(data, names)
            if shape.counter:
                with _at(document, shape.counter, "must be a whole number") as count:
                    counter = int(tags.word(count) or "")
            if shape.time:
                with _at(document, shape.time) as stamp:
                    time = self._seconds(stamp)
        if not 0 <= (counter or 0) < 1 << 62:
            raise Refusal("malformed_frame", f"the counter is {counter}, which is out of range")
        if counter is not None:
            return Frame(counter, names, samples)
        if channel not in self.clocks:
            self.clocks[channel] = self._new_clock()
        first, fault = self.clocks[channel].place(time, samples.shape[1])
        return Frame(first, names, samples, fault=fault)

    def _new_clock(self) -> Clock:
        """A channel heard later than the others takes their numbering."""
        clock = Clock(self.machine.rate_hz or 1.0, self.first_sample)
        if self.shape.time and (other := next(iter(self.clocks.values()), None)):
            clock.next_sample, clock.next_time = other.next_sample, other.next_time
        return clock

    def _table(self, data: Any, names: tuple[str, ...]) -> tuple[tuple[str, ...], np.ndarray]:
        """Names, and channels x samples, from the usual ways to lay samples out in JSON."""
        if isinstance(data, list) and data and all(isinstance(each, dict) for each in data):
            data = {name: [each.get(name) for each in data] for name in list(data[0])[: frames.MOST_CHANNELS]}
        if not isinstance(data, dict):
            return names, self._array(data, len(names))
        rows, arrays = {}, any(isinstance(each, list) for each in data.values())
        for name, each in data.items():  # beside the channels there may be a time, a unit or a serial number
            wanted = find_channels(names, (name,))
            if wanted or isinstance(each, list | str) or not (arrays or names):
                try:
                    rows[name] = self._array(each, 1)[0]
                except ValueError as error:
                    if wanted:
                        raise ValueError(f"its `{name[:40]}` is {tags.shape(each)}, and {error}") from None
        listed = [len(row) for name, row in rows.items() if not isinstance(data[name], str)]
        length = max(listed or map(len, rows.values()), default=0)
        rows = {
            name: row for name, row in rows.items() if len(row) == length or not isinstance(data[name], str)
        }
        if not 0 < len(rows) <= frames.MOST_CHANNELS or any(len(row) != length for row in rows.values()):
            raise ValueError(f"must hold 1 to {frames.MOST_CHANNELS} channels of one length")
        return tuple(rows), np.stack(list(rows.values()))

    def _array(self, data: Any, count: int) -> np.ndarray:
        if not count:
            raise ValueError("names no channels: list them as `channels` in the config")
        if isinstance(data, str):
            return self._unpacked(_decoded(data), count)
        data = data if isinstance(data, list) else [data]
        nested = bool(data) and isinstance(data[0], list)
        try:
            with np.errstate(over="ignore"):
                table = np.array(data, np.float32) if nested else frames.stack([data])
            if table.ndim != 2:
                raise ValueError
        except (ValueError, TypeError, OverflowError):
            raise ValueError("must hold numbers, in lists of one length that are not empty") from None
        if not nested:
            return self._by_channel(table[0], count)
        for fitting in (table.T, table) if self.shape.interleaved else (table, table.T):
            if len(fitting) == count and fitting.size:
                return fitting
        raise ValueError(f"holds {len(table)} lists of {table.shape[1]}, and there are {count} channels")

    def _unpacked(self, data: bytes, count: int) -> np.ndarray:
        kind = self._type(self.shape.type)
        if len(data) % kind.itemsize:
            raise ValueError(f"must hold whole {self.shape.type} samples")
        with np.errstate(all="ignore"):
            return self._by_channel(np.frombuffer(data, kind).astype(np.float32), count)

    def _by_channel(self, flat: np.ndarray, count: int) -> np.ndarray:
        if not flat.size or flat.size % count:
            raise ValueError(f"its {flat.size} samples cannot be shared between {count} channels")
        return flat.reshape(-1, count).T if self.shape.interleaved else flat.reshape(count, -1)

    def _type(self, name: str) -> np.dtype:
        return np.dtype(name).newbyteorder("<" if self.shape.byte_order == "little" else ">")

    def _seconds(self, time: Any) -> float:
        if (seconds := tags.seconds(time, SECONDS[self.shape.time_unit])) is None:
            raise ValueError("must be a time")
        return seconds

    def _joined(self, frame: Frame, channel: str) -> Frame | None:
        parts = self.partial.setdefault(frame.first_sample, {})
        parts[channel] = frame
        if len(parts) < len(self.shape.channels):
            if len(self.partial) > MOST_PARTIAL:
                del self.partial[next(iter(self.partial))]
            return None
        del self.partial[frame.first_sample]
        if {part.samples.shape for part in parts.values()} != {(1, frame.samples.shape[1])}:
            raise Refusal("malformed_frame", "the channels' messages differ in length")
        samples = np.concatenate([parts[name].samples for name in self.shape.channels])
        fault = next((part.fault for part in parts.values() if part.fault), None)
        return Frame(frame.first_sample, self.shape.channels, samples, frame.rate_hz, frame.stream, fault)

    def _calibrated(self, frame: Frame) -> Frame:
        """With the model's names and units. Channels that the config does not mention pass through."""
        key = frame.channels, self.units()
        if self.plan is None or self.plan[0] != key:
            self.plan = key, *_calibration(self.machine.channels, *key)
        _, frame.channels, rows, gains, offsets = self.plan
        with np.errstate(all="ignore"):
            frame.samples = frame.samples[rows] * gains + offsets
        return frame


def _calibration(
    channels: dict[str, Channel], present: tuple[str, ...], units: Units
) -> tuple[tuple[str, ...], list[int], np.ndarray, np.ndarray]:
    """The names that a frame's channels get, which of its rows each is, and their gains and offsets."""
    made: dict[str, tuple[int, float, float]] = {}
    spoken_for: set[int] = set()
    for name, channel in channels.items():
        source = find_channels(present, (channel.source or name,)) or []
        spoken_for.update(source, find_channels(present, (name,)) or [])
        trained = find_channels(tuple(each for each, _ in units), (name,))
        try:
            factor = channel.unit_factor(units[trained[0]][1] if trained else None)
        except ValueError as error:
            raise Refusal("malformed_frame", f"channel {name}: {error}") from None
        if source:
            made[name] = (source[0], channel.gain * factor, channel.offset * factor)
    made = {name: (row, 1.0, 0.0) for row, name in enumerate(present) if row not in spoken_for} | made
    scales = np.array([each[1:] for each in made.values()], np.float32).reshape(-1, 2)
    return tuple(made), [each[0] for each in made.values()], scales[:, :1], scales[:, 1:]


@contextmanager
def _reading(what: str, value: Any, must: str = "") -> Iterator[Any]:
    """Turns a ValueError into a sentence that names the thing and its shape. `must` replaces its words."""
    try:
        yield value
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        shape = f"{len(value)} bytes" if isinstance(value, bytes) else tags.shape(value)
        raise Refusal("malformed_frame", f"{what} is {shape}, but {must or error}") from None


def _at(document: Any, key: str, must: str = "") -> AbstractContextManager[Any]:
    for hit in mapper.find(document, key):
        return _reading(f"`{key}`" if key else "the message", hit.value, must)
    raise Refusal("malformed_frame", f"the message lacks `{key}`: it is {tags.shape(document)}")


def _decoded(text: str | bytes) -> bytes:
    try:
        return base64.b64decode(text[:0].join(text.split()), validate=True)  # type: ignore[arg-type]
    except ValueError:
        raise ValueError("must be base64") from None
