"""Features of files, under the column names of a feature table."""

from pathlib import Path

from edgewear.errors import InputError
from edgewear.features import NAMES, extract
from edgewear.readers import read_recording
from edgewear.window import Window


def file_features(
    path: str | Path, rate_hz: float | None = None, window: str = "whole", wavelet: str = "db3"
) -> dict[str, float]:
    """Map `<channel>.<feature>` to its value for one recording."""
    recording = read_recording(path)
    rate_hz = rate_hz or recording.rate_hz
    if rate_hz is None:
        raise InputError(f"{path}: does not state its sample rate; give --rate")
    length = recording.samples.shape[1]
    span = Window.parse(window).of(length)
    if not span.start < span.stop <= length:
        raise InputError(f"{path}: has {length} samples, too few for the window {window}")
    values = extract(recording.samples[:, span], rate_hz, wavelet)
    columns = (f"{channel}.{name}" for channel in recording.channels for name in NAMES)
    return dict(zip(columns, values.ravel().tolist(), strict=True))
