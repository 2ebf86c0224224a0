"""Frames of samples, as JSON or binary. docs/mqtt.md gives both layouts."""

import math
import struct
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import numpy as np

from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import NOT_JSON, Sample

MAGIC, VERSION = b"EWF", 1
HEADER = struct.Struct("<3sBHBBQd")  # magic, version, header bytes, type, channels, first sample, rate
TYPES = {1: "<f4", 2: "<i2"}
MOST_CHANNELS = 255
MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    RecursionError,
    struct.error,
    msgspec.MsgspecError,
)


@dataclass(slots=True)
class Frame:
    first_sample: int
    channels: tuple[str, ...]
    samples: np.ndarray  # channels x samples, float32
    rate_hz: float | None = None
    stream: str | None = None
    fault: str | None = None  # a reason that any pass holding this frame must carry

    @property
    def stop(self) -> int:
        return self.first_sample + self.samples.shape[1]


class JsonFrame(msgspec.Struct, omit_defaults=True):
    first_sample: Sample
    channels: dict[Annotated[str, msgspec.Meta(max_length=256)], list[float | None]]
    rate_hz: Annotated[float, msgspec.Meta(gt=0)] | None = None
    stream: Annotated[str, msgspec.Meta(max_length=256)] | int | None = None


_json_frame = msgspec.json.Decoder(JsonFrame)


def decode(payload: bytes) -> Frame:
    try:
        return _decode_binary(payload) if payload.startswith(MAGIC) else _decode_json(payload)
    except MALFORMED as error:
        raise Refusal("malformed_frame", str(error)) from error


def parse_json(payload: bytes, decoder: msgspec.json.Decoder) -> Any:
    """Many gateways write NaN and Infinity, which JSON lacks. They are read as null."""
    try:
        return decoder.decode(payload)
    except msgspec.DecodeError:
        return decoder.decode(NOT_JSON.sub(b"null", payload))


def stack(rows: Collection[list[float | None]]) -> np.ndarray:
    """Lists of numbers as a float32 array, with NaN for null."""
    lengths = {len(row) for row in rows}
    if len(lengths) != 1 or 0 in lengths or len(rows) > MOST_CHANNELS:
        raise ValueError(f"a frame needs 1 to {MOST_CHANNELS} channels, of one length and not empty")
    try:  # several times as fast as np.array
        pack = struct.Struct(f"{lengths.pop()}f").pack
        return np.frombuffer(b"".join([pack(*row) for row in rows]), np.float32).reshape(len(rows), -1)
    except (struct.error, OverflowError):
        with np.errstate(over="ignore"):
            return np.array(list(rows), np.float32)


def _decode_json(payload: bytes) -> Frame:
    frame = parse_json(payload, _json_frame)
    stream = None if frame.stream is None else str(frame.stream)
    return Frame(
        frame.first_sample, tuple(frame.channels), stack(frame.channels.values()), frame.rate_hz, stream
    )


def _decode_binary(payload: bytes) -> Frame:
    _, version, size, kind, count, first_sample, rate_hz = HEADER.unpack_from(payload)
    if version != VERSION or kind not in TYPES:
        raise ValueError(f"frame version {version} with sample type {kind} is unknown")
    if first_sample >> 62 or not 0 <= rate_hz < math.inf or size >= len(payload):
        raise ValueError("the frame's first sample, rate or header size is out of range")
    scales, channels, stream = _layout(bytes(payload[HEADER.size : size]), count)
    samples = np.frombuffer(payload, TYPES[kind], offset=size).reshape(count, -1)
    if scales is not None:
        with np.errstate(all="ignore"):
            samples = samples * scales
    return Frame(first_sample, channels, samples.astype(np.float32, copy=False), rate_hz or None, stream)


@lru_cache(128)
def _layout(tail: bytes, count: int) -> tuple[np.ndarray | None, tuple[str, ...], str | None]:
    """The part of the header that a stream repeats in every frame. No scales if all are 1."""
    scales = np.frombuffer(tail, "<f4", count)[:, None]
    *channels, stream = tail[4 * count :].decode().split("\0")[: count + 1]
    if not count or len(set(channels)) != count:
        raise ValueError(f"the header names {len(set(channels))} of {count} channels")
    return None if (scales == 1).all() else scales, tuple(channels), stream or None


def encode_json(frame: Frame) -> bytes:
    channels = dict(zip(frame.channels, frame.samples.tolist(), strict=True))
    return msgspec.json.encode(JsonFrame(frame.first_sample, channels, frame.rate_hz, frame.stream))


def encode_binary(frame: Frame, scales: np.ndarray | None = None) -> bytes:
    """As float32, or as int16 if each channel's scale is given."""
    count, samples, kind = len(frame.channels), frame.samples, 1
    if scales is None:
        scales = np.ones(count)
    else:
        samples, kind = np.clip(np.rint(samples / scales[:, None]), -32768, 32767), 2
    tail = scales.astype("<f4").tobytes() + "\0".join([*frame.channels, frame.stream or "", ""]).encode()
    tail += bytes(-len(tail) % 4)
    size, rate_hz = HEADER.size + len(tail), frame.rate_hz or 0
    head = HEADER.pack(MAGIC, VERSION, size, kind, count, frame.first_sample, rate_hz)
    return head + tail + samples.astype(TYPES[kind]).tobytes()
