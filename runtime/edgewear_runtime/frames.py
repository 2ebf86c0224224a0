"""Frames of samples, as JSON or binary. docs/mqtt.md gives both layouts."""

import math
import re
import struct
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Generic, TypeVar

import msgspec
import numpy as np

from edgewear_runtime.errors import Refusal
from edgewear_runtime.events import NOT_JSON, Sample

MAGIC, VERSION = b"EWF", 1
HEADER = struct.Struct("<3sBHBBQd")  # magic, version, header bytes, type, channels, first sample, rate
TYPES: dict[int, np.dtype] = {1: np.dtype("<f4"), 2: np.dtype("<i2")}
MOST_CHANNELS = 255
PIECE_BYTES = 1 << 18  # of JSON; as Python's numbers it takes up to 30 times as much
MOST_KEYS = 100_000
MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    RecursionError,
    struct.error,
    msgspec.MsgspecError,
)
COMMA = re.compile(b",")
Row = TypeVar("Row")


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


class JsonFrame(msgspec.Struct, Generic[Row], omit_defaults=True):
    first_sample: Sample
    channels: dict[Annotated[str, msgspec.Meta(max_length=256)], Row]
    rate_hz: Annotated[float, msgspec.Meta(gt=0)] | None = None
    stream: Annotated[str, msgspec.Meta(max_length=256)] | int | None = None


_numbers = msgspec.json.Decoder(list[float | None])
_small_frame = msgspec.json.Decoder(JsonFrame[list[float | None]])
_large_frame = msgspec.json.Decoder(JsonFrame[msgspec.Raw])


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
        return decoder.decode(
            b",".join(NOT_JSON.sub(b"null", b",%b," % piece)[1:-1] for piece in _pieces(payload))
        )


def _pieces(text: bytes | memoryview) -> Iterator[bytes]:
    """Cut at commas, which are left out."""
    start = 0
    while comma := COMMA.search(text, start + PIECE_BYTES):
        yield bytes(text[start : comma.start()])
        start = comma.end()
    yield bytes(text[start:])


def stack(rows: Collection[list[float | None]]) -> np.ndarray:
    """Lists of numbers as a float32 array, with NaN for null."""
    length = _common_length([len(row) for row in rows])
    try:  # several times as fast as np.array
        pack = struct.Struct(f"{length}f").pack
        return np.frombuffer(b"".join([pack(*row) for row in rows]), np.float32).reshape(len(rows), -1)
    except (struct.error, OverflowError):
        with np.errstate(over="ignore"):
            return np.array(list(rows), np.float32)


def _decode_json(payload: bytes) -> Frame:
    if len(payload) <= 4 * PIECE_BYTES:
        frame = parse_json(payload, _small_frame)
        samples = stack(frame.channels.values())
    elif payload.count(b":") > MOST_KEYS:
        raise ValueError(f"a frame may have {MOST_KEYS:,} keys")
    else:
        frame = parse_json(payload, _large_frame)
        samples = _stack_in_pieces(frame.channels.values())
    stream = None if frame.stream is None else str(frame.stream)
    return Frame(frame.first_sample, tuple(frame.channels), samples, frame.rate_hz, stream)


def _stack_in_pieces(rows: Collection[msgspec.Raw]) -> np.ndarray:
    """As `stack`, from lists that are still text."""
    texts = [memoryview(row) for row in rows]
    if any(text[:1] != b"[" for text in texts):
        raise ValueError("each channel must be a list of numbers")
    lengths = [sum(piece.count(b",") + 1 for piece in _pieces(text)) for text in texts]
    samples = np.empty((len(texts), _common_length(lengths)), np.float32)
    for row, text in zip(samples, texts, strict=True):
        np.concatenate(
            [stack([_numbers.decode(b"[%b]" % piece)])[0] for piece in _pieces(text[1:-1])], out=row
        )
    return samples


def _common_length(lengths: list[int]) -> int:
    if len(set(lengths)) != 1 or not lengths[0] or len(lengths) > MOST_CHANNELS:
        raise ValueError(f"a frame needs 1 to {MOST_CHANNELS} channels, of one length and not empty")
    return lengths[0]


def _decode_binary(payload: bytes) -> Frame:
    _, version, size, kind, count, first_sample, rate_hz = HEADER.unpack_from(payload)
    if version != VERSION or kind not in TYPES:
        raise ValueError(f"frame version {version} with sample type {kind} is unknown")
    if first_sample >> 62 or not 0 <= rate_hz < math.inf or size >= len(payload):
        raise ValueError("the frame's first sample, rate or header size is out of range")
    scales, channels, stream = _layout(bytes(payload[HEADER.size : size]), count)
    length, rest = divmod(len(payload) - size, count * TYPES[kind].itemsize)
    if rest:
        raise ValueError(f"the frame's {len(payload) - size} bytes of samples do not fill {count} channels")
    samples: np.ndarray = np.ndarray((count, length), TYPES[kind], payload, size)
    if scales is not None:
        with np.errstate(all="ignore"):
            samples = samples * scales
    elif kind != 1:
        samples = samples.astype(np.float32)
    return Frame(first_sample, channels, samples, rate_hz or None, stream)


@lru_cache(1024)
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
