"""From an observation to a network's input."""

from edgewear.encoders.amplitudes import LogAmplitudes
from edgewear.encoders.image import AmplitudeImage, ZScores
from edgewear.encoders.waveform import MinMax, ShapeAndSize

AnyEncoder = LogAmplitudes | ZScores | AmplitudeImage | MinMax | ShapeAndSize
