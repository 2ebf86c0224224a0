"""NI TDMS files. npTDMS applies their scaling."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from nptdms import TdmsChannel, TdmsFile

from edgewear.readers import clock
from edgewear.readers.contents import Contents, Signal
from edgewear.readers.options import Request
from edgewear.signals.names import SECONDS, unit_key

# npTDMS logs that a file is incomplete. A note says so once, and with the file's name.
for _logger in ("nptdms.reader", "nptdms.tdms_segment"):
    logging.getLogger(_logger).setLevel(logging.ERROR)


def read(request: Request) -> Contents:
    file = request.files.enter_context(TdmsFile.open(request.path))
    signals = [
        Signal(
            channel.name.strip(),
            len(channel),
            partial(_samples, channel),
            str(channel.properties.get("unit_string", "")),
            _rate(channel.properties) or _rate(group.properties) or _rate(file.properties),
            group.name,
            is_chunked=True,
        )
        for group in file.groups()
        for channel in group.channels()
        if channel.dtype.kind in "iufbM"
    ]
    if not (file.file_status.incomplete_final_segment or _has_loose_end(request.path)):
        return Contents(signals)
    # Channels are written one after another, so the cut leaves those of a group with different lengths.
    shortest: dict[tuple[str, float | None], int] = {}
    for signal in sorted(signals, key=lambda signal: -signal.length):
        shortest |= {(signal.group, signal.rate_hz): signal.length} if signal.length > 1 else {}
    signals = [replace(s, length=min(s.length, shortest.get((s.group, s.rate_hz), 0))) for s in signals]
    return Contents(signals, ["it was cut off while being written"])


def _has_loose_end(path: Path) -> bool:
    """Each segment's lead-in gives its length. npTDMS passes over a last one that has no data yet."""
    size, end = path.stat().st_size, 0
    with path.open("rb") as file:
        while len(lead_in := file.read(28)) == 28:
            is_big_endian = lead_in[4] & 0x40
            end += 28 + int.from_bytes(lead_in[12:20], "big" if is_big_endian else "little")
            file.seek(min(end, size))
    return end != size


def _rate(properties: dict) -> float | None:
    unit = unit_key(str(properties.get("wf_xunit_string", ""))) or "s"
    if "wf_increment" in properties:
        return clock.stated_rate({f"dt {unit}": properties["wf_increment"]}) if unit in SECONDS else None
    return clock.stated_rate(properties)


def _samples(channel: TdmsChannel, span: slice) -> np.ndarray:
    return channel.read_data(span.start, span.stop - span.start)
