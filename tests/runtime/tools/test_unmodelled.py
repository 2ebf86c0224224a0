"""Pockets with no bundle, through the ledger and the store."""

import itertools
import subprocess
import sys
from contextlib import closing

import msgspec
import numpy as np
import pytest

import rig
from edgewear.bundle import load_bundle
from edgewear.dataset import load_dataset
from edgewear.predict import predict
from edgewear_runtime.config import Machine, Passes, Pocket
from edgewear_runtime.events import Event
from edgewear_runtime.passes.steps import FoundPass, ToolEvent
from edgewear_runtime.state.outbox import Outbox
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.bundles import Bundles
from edgewear_runtime.tools.crib import Crib

IDS = itertools.count()
WORN = {"type": "tool_replaced", "ended": "worn"}
UNDO = {"type": "undo"}


def life(passes):
    return [40 + 12 * i / passes for i in range(passes)]


@pytest.fixture
def play(configure, tmp_path):
    """Starts on a state, and runs a story: a number is a spindle load, a dict an event. Returns the news."""

    def run(*story, state="state", **settings):
        bundles = Bundles(configure(**{"bundle": None} | settings))
        with closing(Store(tmp_path / state)) as store:
            crib = Crib(bundles.config, store, Outbox(store, None), bundles)
            for each in story:
                name, at = f"e{next(IDS)}", (0, next(IDS))
                step = FoundPass("7", at, Event(name, "pass_start"))
                if isinstance(each, dict):
                    step = ToolEvent("7", at, Event(name, **each))
                elif isinstance(each, np.ndarray):
                    step.window, step.length, step.rate_hz = each, each.shape[1], 1000.0
                    step.channels = tuple("abcdefg")
                else:
                    step.values, step.duration_s = {"spindle_load": each}, 10.0
                crib.take("m", step, bundles, 0)
            store.commit()
            return [msgspec.structs.replace(news.estimate, time=None) for news in crib.committed()]

    return run


def test_a_finished_life_is_learnt_at_once_and_kept(play):
    *_, last, new = play(WORN, *life(20), WORN)
    assert (last.state, last.passes_left, last.basis) == ("unknown", None, "load")
    assert (new.life, new.state) == (2, "ok") and 15 <= new.passes_left <= 20
    assert play(*life(20)) == play(WORN, *life(20), WORN, *life(20), state="unbroken")[-20:]


def test_backdating_learns_as_if_it_had_been_told_in_time(play):
    *_, offer = play(WORN, *life(20), WORN, *life(24), *life(20)[:4])
    late = play(WORN | {"passes_ago": offer.replaced_passes_ago}, *life(20)[4:])
    timely = play(WORN, *life(20), WORN, *life(24), WORN, *life(20), state="timely")
    assert late[-16:] == timely[-16:] and "2 finished lives" in late[-1].note
    assert late[-17] == msgspec.structs.replace(timely[-17], cause="replacement")


def test_an_undone_replacement_is_unlearnt(play):
    loads = life(20)
    mistaken = play(WORN, *life(20), WORN, *loads[:6], WORN, *loads[6:9], UNDO, *loads[9:], WORN, 40)
    right = play(WORN, *life(20), WORN, *loads, WORN, 40, state="right")
    assert mistaken[-13:] == right[-13:]


def test_a_new_plan_shows_at_the_start(play):
    play(WORN, *life(20))
    planned = {"machines": {"m": Machine(tools={"7": Pocket(planned_passes=20)})}}
    assert [each.state for each in play(**planned) + play(**planned) + play()] == ["replace", "unknown"]


def test_a_higher_risk_runs_the_tool_longer(play):
    story = [WORN, *life(40), WORN, *life(46), WORN, 40]
    low, high = (play(*story, state=str(risk), risk=risk)[-1].passes_left_low for risk in (0.02, 0.4))
    assert low < high


def test_waveforms_need_no_bundle_and_one_can_take_over(play, recordings, bundle):
    gated = {"machines": {"m": Machine(passes=Passes(tool_channel="g"))}}
    marked = [np.vstack([each[:6], each[6:] * 10.0**i]) for i, each in enumerate(recordings[:12])]
    said = play(WORN, *marked, **gated)
    assert said[-1].load_rise == pytest.approx(play(WORN, *recordings[:12], state="b")[-1].load_rise, rel=0.3)
    assert said[-1].cutting_s == 12 * recordings[0].shape[1] / 1000 and said[-1].model == ""
    then = play(*recordings[12:18], bundle=str(bundle))
    assert (then[-1].number, then[-1].basis, then[-1].alarm) == (18, "model", None) and then[-1].wear_um
    assert then[-1].load_rise > said[-1].load_rise
    assert play(recordings[18])[-1].number == 19


def test_a_model_of_a_table_reads_values_as_predict_does(play, edgewear, tmp_path):
    (tmp_path / "dataset.toml").write_text("values = ['spindle_load']\n")
    rows = [
        f"t{n},{i},{30 + 15 * (load - 40)},{load}" for n in (9, 12, 16) for i, load in enumerate(life(n), 1)
    ]
    (tmp_path / "passes.csv").write_text("\n".join(["tool,pass,wear_um,spindle_load", *rows]))
    edgewear("train", tmp_path, "-o", tmp_path / "model")
    edgewear("export", tmp_path / "model", "-o", bundle := str(tmp_path / "bundle"))
    offline = predict(load_bundle(bundle), load_dataset(tmp_path).only(["t12"]))
    _, *served, waveform = play(WORN, *life(12), np.ones((7, 100)), bundle=bundle)
    assert [(e.wear_um, e.load_rise, e.state) for e in served] == [
        (e.wear_um, e.load_rise, e.state) for e in offline
    ]
    assert served[-1].cutting_s == 120 and "wrong_channels" in waveform.reasons


def test_a_service_with_no_bundle_advises_on_pass_events(mosquitto, listener, tmp_path):
    with rig.serving(listener, "--broker", mosquitto.url, "--state-dir", tmp_path / "state"):
        mill = rig.Mill(listener.client, ())
        for load in [*life(8), 4]:
            mill.event("pass", tool="7", values={"spindle_load": load}, duration_s=5)
        *_, fine, broken = listener.passes(9)
    assert (fine["basis"], fine["model"], fine["cutting_s"], fine["wear_um"]) == ("load", "", 40, None)
    assert (broken["alarm"], broken["state"]) == ("no_load", "warning")


def test_tags_alone_need_neither_numba_nor_onnxruntime(tmp_path):
    script = f"""
import sys
from edgewear_runtime import cli, service
service.Service.run = lambda _: print(list({{"numba", "onnxruntime", "polars", "scipy"}} & set(sys.modules)))
cli.main(["--broker", "mqtt://127.0.0.1:{rig.free_port()}", "--state-dir", {str(tmp_path)!r}])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
