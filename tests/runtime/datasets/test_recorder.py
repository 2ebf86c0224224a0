"""What a person types into a captured list, beside the measurements that come as events."""

import itertools
import math
from contextlib import closing

import numpy as np
import pytest

from edgewear.dataset import load_dataset
from edgewear_runtime.config import Limits, Passes
from edgewear_runtime.datasets.recorder import Recorder
from edgewear_runtime.events import Event
from edgewear_runtime.passes.steps import FoundPass, ToolEvent
from edgewear_runtime.state.store import Store


@pytest.mark.parametrize(
    ("steps", "labels"),
    [
        (["95", 140, None], [95, 140, 95]),
        (["95", 140, 150, None, None], [95, 140, 150, 140, 95]),
        ([140, 150, None, None], [140, 150, 140, None]),
        (["140", 140, None], [140, 140, 140]),
        ([140, "145", None], [140, 145, 145]),
        ([140, "140.0", None], [140, 140, None]),  # only saved again, by a spreadsheet
    ],
)
def test_an_undo_brings_back_a_typed_label(tmp_path, steps, labels):
    """Text is typed into the list, a number is a measurement, and None is an undo."""
    folder, ids = tmp_path / "m/T1", itertools.count()

    def take(kind, **fields):
        event = Event(f"e{(at := next(ids))}", kind, **fields)
        samples = np.random.default_rng(0).normal(size=(1, 500)).astype("f4")
        cut = FoundPass("T1", (0, at), event, window=samples, length=500, channels=("fx",), rate_hz=1000)
        with closing(Store(tmp_path / ".state")) as store:  # as if it were started anew for each
            recorder = Recorder(tmp_path, store, math.inf, Limits())
            recorder.take("m", cut if kind == "pass" else ToolEvent("T1", (0, at), event), Passes())
            recorder.save()
            assert store.commit()

    take("tool_replaced")
    take("pass")
    for step, label in zip(steps, labels, strict=True):
        if isinstance(step, str):
            header, row = (line.split(",") for line in (folder / "passes.csv").read_text().splitlines())
            row[header.index("wear_um")] = step
            (folder / "passes.csv").write_text(f"{','.join(header)}\n{','.join(row)}\n")
        else:
            take("wear_measured" if step else "undo", wear_um=step)
        assert load_dataset(folder).lives[0].passes[0].wear_um == label
