"""Frames of samples, as JSON or binary. docs/mqtt.md gives both layouts."""

import struct
from dataclasses import dataclass
from functools import lru_cache

import msgspec
import numpy as np

from edgewear_runtime.errors import Refusal

MAGIC, VERSION = b"EWF", 1
HEADER = struct.Struct("<3sBHBBQd")  # magic, version, header bytes, type, channels, first sample, rate
TYPES = {1: "<f4", 2: "<i2"}


@dataclass(slots=True)
class Frame:
    first_sample: int
    channels: tuple[str, ...]
    samples: np.ndarray  # channels x samples, float32
    rate_hz: float | None = None
    stream: str | None = None


class JsonFrame(msgspec.Struct, omit_defaults=True):
    first_sample: int
    channels: dict[str, list[float]]
    rate_hz: float | None = None
    stream: str | None = None


def decode(payload: bytes) -> Frame:
    try:
        return _decode_binary(payload) if payload.startswith(MAGIC) else _decode_json(payload)
    except (ValueError, KeyError, struct.error, msgspec.MsgspecError, RecursionError) as error:
        raise Refusal("malformed_frame", str(error)) from error


def _decode_json(payload: bytes) -> Frame:
    frame = msgspec.json.decode(payload, type=JsonFrame)
    samples = np.array(list(frame.channels.values()), np.float32, ndmin=2)
    return Frame(frame.first_sample, tuple(frame.channels), samples, frame.rate_hz, frame.stream)


def _decode_binary(payload: bytes) -> Frame:
    _, version, size, kind, count, first_sample, rate_hz = HEADER.unpack_from(payload)
    if version != VERSION:
        raise ValueError(f"frame version {version} is not {VERSION}")
    scales, channels, stream = _layout(payload[HEADER.size : size], count)
    samples = np.frombuffer(payload, TYPES[kind], offset=size).reshape(count, -1)
    return Frame(first_sample, channels, samples * scales, rate_hz or None, stream)


@lru_cache(1024)
def _layout(tail: bytes, count: int) -> tuple[np.ndarray, tuple[str, ...], str | None]:
    """The part of the header that a stream repeats in every frame."""
    scales = np.frombuffer(tail, "<f4", count)[:, None]
    *channels, stream = tail[4 * count :].decode().split("\0")[: count + 1]
    if len(channels) != count:
        raise ValueError(f"the header names {len(channels)} of {count} channels")
    return scales, tuple(channels), stream or None


def encode_json(frame: Frame) -> bytes:
    channels = dict(zip(frame.channels, frame.samples.tolist(), strict=True))
    return msgspec.json.encode(JsonFrame(frame.first_sample, channels, frame.rate_hz, frame.stream))


def encode_binary(frame: Frame) -> bytes:
    """As float32, with every scale 1."""
    count = len(frame.channels)
    tail = np.ones(count, "<f4").tobytes() + "\0".join([*frame.channels, frame.stream or "", ""]).encode()
    tail += bytes(-len(tail) % 4)
    head = HEADER.pack(
        MAGIC, VERSION, HEADER.size + len(tail), 1, count, frame.first_sample, frame.rate_hz or 0
    )
    return head + tail + frame.samples.astype("<f4").tobytes()
