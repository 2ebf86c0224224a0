"""From an observation to a network's input."""

from edgewear.encoders.amplitudes import LogAmplitudes
from edgewear.encoders.image import FeatureImage
from edgewear.encoders.waveform import Waveform

AnyEncoder = LogAmplitudes | FeatureImage | Waveform
