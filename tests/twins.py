"""The features as they are usually written: slow, obvious, one channel at a time."""

import numpy as np
import pywt
import scipy.stats


def moments(x):
    mean_abs, rms, peak = np.mean(np.abs(x)), np.sqrt(np.mean(x**2)), np.max(np.abs(x))
    root_amplitude, centred = np.mean(np.sqrt(np.abs(x))) ** 2, x - np.mean(x)
    return {
        "mean_abs": mean_abs,
        "max": np.max(x),
        "min": np.min(x),
        "rms": rms,
        "median": np.median(x),
        "range": np.ptp(x),
        "variance": np.var(x),
        "root_amplitude": root_amplitude,
        "third_moment": np.mean(centred**2 * centred),
        "fourth_moment": np.mean((centred**2) ** 2),
        "zero_crossings": np.count_nonzero(np.diff(x < 0)),
        "energy": np.sum(x**2),
        "shape_factor": rms / mean_abs,
        "impulse_factor": peak / mean_abs,
        "crest_factor": peak / rms,
        "clearance_factor": peak / root_amplitude,
        "skewness": scipy.stats.skew(x),
        "kurtosis": scipy.stats.kurtosis(x, fisher=False),
    }


def spectrum(x, rate_hz):
    amplitude, f = np.abs(np.fft.rfft(x))[1:], np.fft.rfftfreq(len(x), 1 / rate_hz)[1:]
    power = amplitude**2
    centre, centroid = np.average(f, weights=power), np.average(f, weights=amplitude)
    mean_square = np.average(f**2, weights=power)
    return {
        "center_frequency": centre,
        "mean_square_frequency": mean_square,
        "rms_frequency": np.sqrt(mean_square),
        "frequency_variance": np.average((f - centre) ** 2, weights=power),
        "spectral_centroid": centroid,
        "spectral_bandwidth": np.sqrt(np.average((f - centroid) ** 2, weights=amplitude)),
        "spectral_flatness": np.exp(np.mean(np.log(np.maximum(power / power.mean(), 1e-14)))),
        "peak_frequency": f[np.argmax(amplitude)],
    }


def bands(x, wavelet):
    nodes = pywt.WaveletPacket(x, wavelet, mode="symmetric", maxlevel=3).get_level(3, order="freq")
    return {f"band_{i}": np.sqrt(np.sum(node.data**2) / len(x)) for i, node in enumerate(nodes)}


def features(x, rate_hz, wavelet="db3"):
    return moments(x) | spectrum(x, rate_hz) | bands(x, wavelet)
