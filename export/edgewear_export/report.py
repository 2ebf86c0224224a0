"""What an export measured, and what INT8 bought."""

import torch

from edgewear.backends import latencies, onnx_runtime
from edgewear.bundle import Bundle
from edgewear.describe import quantised_in_words, shift_in_words
from edgewear.output.console import table
from edgewear_export.graph import to_onnx
from edgewear_train.model import Model, torch_run

NOTICEABLE = 0.9  # of FP32's size or time; a smaller gain is not called one


def report(model: Model, bundle: Bundle) -> str:
    """Size, latency and error of torch, FP32 and any INT8. Latency is the best time on one thread here."""
    release = bundle.release
    graphs = {"FP32": bundle.onnx}
    if release.int8:
        graphs = {"FP32": to_onnx(model.network, bundle.test_inputs).SerializeToString(), "INT8": bundle.onnx}
    runs = {"torch": torch_run(model.network)} | {name: onnx_runtime.load(g) for name, g in graphs.items()}
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        us = {name: each.best_us for name, each in latencies(runs, bundle.test_inputs, 0.2).items()}
    finally:
        torch.set_num_threads(threads)
    rows = [
        (name, len(graph) / 1000, us[name], shift_in_words(bundle, shift))
        for (name, graph), shift in zip(graphs.items(), [release.fp32, release.int8], strict=False)
        if shift
    ]
    header = ["network", "size_kB", "latency_us", "error against torch"]
    lines = [
        table(header, [("torch", None, us["torch"], None), *rows]),
        "",
        f"Gate passed on {release.passes} held-out passes of {release.lives} whole tool "
        f"{'life' if release.lives == 1 else 'lives'}.",
        f"Tolerance: {shift_in_words(bundle, release.tolerance)}.",
    ]
    if release.int8:
        lines.append(f"Quantised {quantised_in_words(bundle)}.")
        lines.append(verdict(len(bundle.onnx) / release.fp32_bytes, us["INT8"] / us["FP32"]))
    return "\n".join(lines)


def verdict(size: float, time: float) -> str:
    """What INT8 bought, from its share of FP32's size and time."""
    figures = f"{size:.2f} times FP32's size, and {time:.2f} times its latency on this CPU"
    if size > NOTICEABLE and time > NOTICEABLE:
        return f"INT8 bought nothing: {figures}. An export without --int8 serves as well."
    if time > NOTICEABLE:
        return f"INT8 bought size but no speed: {figures}."
    return f"INT8 bought {'speed but no size' if size > NOTICEABLE else 'size and speed'}: {figures}."
