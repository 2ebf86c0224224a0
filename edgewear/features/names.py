"""What the features are called. docs/features.md defines them."""

TIME = (
    "mean_abs", "max", "min", "rms", "median", "range", "variance",
    "root_amplitude", "third_moment", "fourth_moment", "zero_crossings", "energy",
)  # fmt: skip
SHAPE = ("shape_factor", "impulse_factor", "crest_factor", "clearance_factor", "skewness", "kurtosis")
SPECTRUM = (
    "center_frequency", "mean_square_frequency", "rms_frequency", "frequency_variance",
    "spectral_centroid", "spectral_bandwidth", "spectral_flatness", "peak_frequency",
)  # fmt: skip
BANDS = tuple(f"band_{i}" for i in range(8))
NAMES = TIME + SHAPE + SPECTRUM + BANDS
STREAMED = frozenset(NAMES) - {"median", *SPECTRUM}  # the others need all the samples at once
# What the default model reads. They are free of the signal's mean, but for mean_abs, which carries the load
# on a spindle or a drill.
DEFAULT = ("mean_abs", "variance", "kurtosis", "band_1", "band_3", "band_6")
