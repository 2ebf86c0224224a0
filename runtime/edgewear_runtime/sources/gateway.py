"""Turns one machine's messages, in whatever shape its gateway sends them, into frames and events."""

import base64
import uuid
from collections import deque
from datetime import datetime, timezone
from typing import Any

import msgspec
import numpy as np

from edgewear_runtime import events, frames
from edgewear_runtime.config import Machine
from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import Event, Type
from edgewear_runtime.frames import Frame
from edgewear_runtime.mqtt import topics

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
JUMP_S = 10.0  # timestamps that are further out of step than this are a clock jump, not lost frames
MOST_PARTIAL = 256  # frames that still lack a channel
EDGES: dict[str, tuple[Type, Type | None]] = {  # the events for a value's turning to yes, and to no
    "cutting": ("pass_start", "pass_end"),
    "feed_hold": ("feed_hold", "feed_resume"),
    "cycle": ("cycle_start", None),
}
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
    def __init__(self, machine: Machine, next_sample: int | None, values: dict[str, str | bool]) -> None:
        """`next_sample` and `values` are as they stood before a restart. `values` is kept up to date."""
        self.machine, self.shape = machine, machine.samples
        self.clocks: dict[str | None, Clock] = {}
        self.first_sample = 0 if next_sample is None else next_sample + 1  # the gap spoils an open pass
        self.partial: dict[int, dict[str, Frame]] = {}
        self.values = values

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
            except frames.MALFORMED as error:
                self.interrupt()
                raise Refusal("malformed_frame", f"{type(error).__name__}: {error}") from error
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
        except frames.MALFORMED as error:
            raise Refusal("malformed_event", f"time: {error}") from error
        return msgspec.structs.replace(event, sample=min(max(clock.next_sample + ahead, 0), 1 << 62))

    def value_events(self, pattern: str, payload: bytes, retained: bool) -> list[Event]:
        """The events that a change in a plain value stands for."""
        found = []
        for role, value in self.machine.values.items():
            if value.topic != pattern:
                continue
            text = _plain_value(payload, value.key)
            now = text if role == "tool" else text.casefold() in map(str.casefold, value.when)
            before, self.values[role] = self.values.get(role), now
            if now == before:
                continue
            if role == "tool":
                if not topics.NAME.fullmatch(text):
                    raise Refusal("malformed_value", f"{text[:200]!r} cannot name a tool")
                if text != "UNAVAILABLE":  # MTConnect's word for no value
                    found.append(Event(uuid.uuid4().hex, "tool_selected", tool=text))
            elif (kind := EDGES[role][not now]) and not (retained and now):  # a retained yes began earlier
                found.append(Event(uuid.uuid4().hex, kind))
        return found

    def _foreign_frame(self, payload: bytes, channel: str | None) -> Frame:
        shape, counter, time = self.shape, None, None
        names = (channel,) if channel else shape.channels
        if shape.format == "raw":
            payload = base64.b64decode(payload) if shape.base64 else payload
            samples = self._unpacked(payload[shape.header_bytes :], len(names))
            if shape.counter_at is not None:
                counter = int(np.frombuffer(payload, self._type(shape.counter_type), 1, shape.counter_at)[0])
        else:
            document = frames.parse_json(payload, _any_json)
            data = _at(document, shape.data)
            if isinstance(data, dict):
                names, samples = tuple(data), np.concatenate([self._array(row, 1) for row in data.values()])
            else:
                samples = self._array(data, len(names))
            counter = int(_at(document, shape.counter)) if shape.counter else None
            time = self._seconds(_at(document, shape.time)) if shape.time else None
        if not samples.size or len(samples) != len(names) or not 0 <= (counter or 0) < 1 << 62:
            raise ValueError(
                "the frame is empty, has other channels than stated, or its counter is out of range"
            )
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

    def _array(self, data: Any, count: int) -> np.ndarray:
        if isinstance(data, str):
            return self._unpacked(base64.b64decode(data), count)
        if isinstance(data[0], list):
            with np.errstate(over="ignore"):
                table = np.array(data, np.float32).reshape(len(data), len(data[0]))
            return table.T if self.shape.interleaved else table
        return self._by_channel(frames.stack([data])[0], count)

    def _unpacked(self, data: bytes, count: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._by_channel(
                np.frombuffer(data, self._type(self.shape.type)).astype(np.float32), count
            )

    def _by_channel(self, flat: np.ndarray, count: int) -> np.ndarray:
        return flat.reshape(-1, count).T if self.shape.interleaved else flat.reshape(count, -1)

    def _type(self, name: str) -> np.dtype:
        return np.dtype(name).newbyteorder("<" if self.shape.byte_order == "little" else ">")

    def _seconds(self, time: Any) -> float:
        if not isinstance(time, str):
            return float(time) * SECONDS[self.shape.time_unit]
        moment = msgspec.convert(time, datetime)
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()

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
        rows = dict(zip(frame.channels, frame.samples, strict=True))
        sources = {channel.source or name for name, channel in self.machine.channels.items()}
        result = {
            name: row for name, row in rows.items() if name not in sources | self.machine.channels.keys()
        }
        with np.errstate(all="ignore"):
            for name, channel in self.machine.channels.items():
                if (row := rows.get(channel.source or name)) is not None:
                    result[name] = (row * channel.gain + channel.offset) * channel.unit_factor()
        frame.channels, frame.samples = tuple(result), np.array(list(result.values()), np.float32, ndmin=2)
        return frame


def _at(document: Any, path: str) -> Any:
    for key in filter(None, path.split(".")):
        document = document[int(key) if isinstance(document, list) else key]
    return document


def _plain_value(payload: bytes, key: str | None) -> str:
    try:
        if len(payload) > events.MOST_BYTES:
            raise ValueError(f"it is over {events.MOST_BYTES} bytes")
        value = _at(events.parse_json(payload), key) if key else payload.decode().strip().strip('"')
    except frames.MALFORMED as error:
        raise Refusal("malformed_value", f"{type(error).__name__}: {error}") from error
    return str(value).removesuffix(".0")
