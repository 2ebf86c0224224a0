"""NI TDMS files. npTDMS applies their scaling."""

from functools import partial

import numpy as np
from nptdms import TdmsChannel, TdmsFile

from edgewear.readers import clock
from edgewear.readers.assembly import Signal, assemble
from edgewear.readers.options import Request
from edgewear.signals.names import SECONDS, unit_key
from edgewear.signals.recording import Recording


def read(request: Request) -> Recording:
    with TdmsFile.open(request.path) as file:
        signals = [
            Signal(
                channel.name.strip(),
                len(channel),
                partial(_samples, channel),
                str(channel.properties.get("unit_string", "")),
                _rate(channel.properties) or _rate(group.properties) or _rate(file.properties),
                group.name,
            )
            for group in file.groups()
            for channel in group.channels()
            if channel.dtype.kind in "iufbM"
        ]
        cut_off = file.file_status.incomplete_final_segment
        return assemble(signals, request, ["it was cut off while being written"] * cut_off)


def _rate(properties: dict) -> float | None:
    unit = unit_key(str(properties.get("wf_xunit_string", ""))) or "s"
    if "wf_increment" in properties:
        return clock.stated_rate({f"dt {unit}": properties["wf_increment"]}) if unit in SECONDS else None
    return clock.stated_rate(properties)


def _samples(channel: TdmsChannel, span: slice) -> np.ndarray:
    return channel.read_data(span.start, span.stop - span.start)
