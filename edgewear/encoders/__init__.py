"""From an observation to a network's input."""

from edgewear.encoders.amplitudes import LogAmplitudes

AnyEncoder = LogAmplitudes
