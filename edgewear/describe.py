"""A bundle in words, for `edgewear inspect`."""

import textwrap
from collections import Counter
from typing import Any

import msgspec

from edgewear.bundle import Bundle, Shift


def facts(bundle: Bundle) -> dict[str, Any]:
    """What a bundle says of itself, as plain data. The fitted scaling and weights are left out."""
    spec = msgspec.to_builtins(bundle.spec)
    return {
        "model": bundle.id,
        "precision": "INT8" if bundle.release.int8 else "FP32",
        "onnx_bytes": len(bundle.onnx),
        "input_shape": bundle.test_inputs.shape[1:],
        **{
            key: value for key, value in spec.items() if key not in ("encoder", "screen", "course", "newness")
        },
        "release": msgspec.to_builtins(bundle.release),
    }


def describe(bundle: Bundle) -> str:
    """Inputs, limits, scores, the gate's figures and provenance. What does not apply is left out."""
    spec, release, sensing, promise = bundle.spec, bundle.release, bundle.spec.sensing, bundle.spec.promise
    source = "as given" if spec.limit_given else "taken from the training lives"
    sections: dict[str, dict[str, Any]] = {
        f"Bundle {bundle.id}": {
            "model": spec.name,
            "network": f"{'INT8' if release.int8 else 'FP32'}, {len(bundle.onnx) / 1000:,.1f} kB",
            "estimates": "the share of life used" if spec.run_to_failure else "flank wear",
            "simulated": "yes: not for real machines" if spec.simulated else None,
        },
        "Inputs": {
            "channels": sensing.channels,
            "sample rate": _filled("{:g} Hz", sensing.rate_hz) or "not stated",
            "window": sensing.window,
            "features": sensing.features,
            "wavelet": sensing.wavelet
            if any(name.startswith("band_") for name in sensing.features)
            else None,
            "conditions": spec.conditions,
        },
        "Limits": {
            "wear limit": _filled("{:.0f} um, " + source, spec.limit_um),
            "risk": f"{spec.risk:.1%} of lives may pass the limit before replace shows"
            if spec.tracker.tracked
            else None,
            "trained on": _filled("{0[0]:.0f} to {0[1]:.0f} um", spec.wear_range_um),
        },
        "Scores on training tools, each held out in turn": {
            "replace was late": _filled("on {:.0%} of lives", promise.late_share),
            "life used": _filled("{:.0%}", promise.life_used_share),
            "mean error (MAE)": _filled("{:.1f} um", promise.mae_um),
            "90% interval covers": _filled("{:.0%}", promise.coverage),
            "interval width": _filled("{:.1f} um", promise.interval_width_um),
            "passes left, MAE": _filled("{:.1f}", promise.passes_left_mae),
        },
        f"Gate: shift from torch over {release.passes} held-out passes": {
            "tolerance": shift_in_words(bundle, release.tolerance),
            "FP32": shift_in_words(bundle, release.fp32),
            "INT8": release.int8 and shift_in_words(bundle, release.int8),
            "quantised": release.int8 and quantised_in_words(bundle),
        },
        "Provenance": {**spec.provenance, "exported by": f"edgewear {release.edgewear}"},
    }
    return "\n\n".join(_section(title, lines) for title, lines in sections.items())


def shift_in_words(bundle: Bundle, shift: Shift) -> str:
    if bundle.spec.run_to_failure:
        return f"{shift.mean:.3%} of a life on average, {shift.worst:.3%} at worst"
    return f"{shift.mean:.2f} um on average, {shift.worst:.2f} um at worst"


def quantised_in_words(bundle: Bundle) -> str:
    release = bundle.release
    layers, share = len(release.int8_layers), release.int8_weight_share
    words = f"{layers} of {layers + len(release.float_layers)} layers, with {share:.0%} of the weights"
    reasons = [*release.float_layers.values(), *["input only"] * len(release.float_inputs)]
    kept = ", ".join(f"{count} {reason}" for reason, count in Counter(reasons).items())
    return f"{words} (in float: {kept})" if kept else words


def _filled(template: str, value: object) -> str | None:
    return None if value is None else template.format(value)


def _section(title: str, lines: dict[str, Any]) -> str:
    shown = [
        textwrap.fill(
            ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value),
            width=110,
            initial_indent=f"  {label:<20} ",
            subsequent_indent=" " * 23,
        )
        for label, value in lines.items()
        if value not in (None, (), [])
    ]
    return "\n".join([title, *(shown or ["  none"])])
