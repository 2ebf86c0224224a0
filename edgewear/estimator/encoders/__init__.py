"""From an observation to a network's input."""

from edgewear.estimator.encoders.amplitudes import LogAmplitudes
from edgewear.estimator.encoders.image import AmplitudeImage, ZScores
from edgewear.estimator.encoders.waveform import MinMax, ShapeAndSize

AnyEncoder = LogAmplitudes | ZScores | AmplitudeImage | MinMax | ShapeAndSize
