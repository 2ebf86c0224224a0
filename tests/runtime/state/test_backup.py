"""Backups and promoted bundles: whole, or not at all."""

import itertools
import os
import shutil
import signal
import sys
import threading

import numpy as np
import pytest
from msgspec.structs import replace

from edgewear.bundle import load_bundle
from edgewear_runtime.history.records import all_lives
from edgewear_runtime.state import statefile
from edgewear_runtime.state.backup import back_up, restore
from edgewear_runtime.state.promotions import Promotions
from edgewear_runtime.tools.migration import reading
from edgewear_runtime.tools.promoting import promote
from shopfloor import made_up_life, shop

WRITERS = ("promotions.py", "backup.py", "files.py", "archive.py")


@pytest.fixture
def cut(simulated, recordings):
    def with_recording(floor, index):
        window = recordings[index]
        return floor.cut(
            window=window, length=window.shape[1], channels=simulated.channels, rate_hz=simulated.rate_hz
        )

    return with_recording


@pytest.fixture
def bundles(bundle):
    """Two that differ in their limit, and so in their id."""
    first = load_bundle(bundle)
    spec = replace(first.spec, limit_um=first.spec.limit_um + 1)
    return first, type(first)(spec, first.onnx, first.release, first.test_inputs, first.test_readings)


@pytest.fixture
def state(tmp_path, cut, bundles):
    """A tool in mid-life, and a promoted bundle."""
    with shop(tmp_path / "state") as floor:
        floor.tell("tool_replaced")
        cut(floor, 0)
    promote(tmp_path / "state", bundles[0], "m/T1", "1")
    return tmp_path / "state"


def serving(state, toml=""):
    with shop(state, toml) as floor:
        model = floor.bundles.of("m", "T1")
        return model and model.estimator.model_id, floor.bundles.problems


def killed_at(line, work):
    """Runs `work` in a process that is killed at this line of those that write. False if it finished."""
    if not (pid := os.fork()):
        lines = itertools.count()

        def trace(frame, event, _):
            if event == "line" and next(lines) == line:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace if frame.f_code.co_filename.endswith(WRITERS) else None

        sys.settrace(trace)
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status != 1
    return bool(status)


def test_a_restored_backup_gives_the_same_next_estimate(edgewear, state, tmp_path, cut, bundles):
    file, new = tmp_path / "plant.backup", tmp_path / "new box"
    with shop(state) as floor:
        for index in range(1, 8):
            cut(floor, index)
        floor.tell("wear_measured", wear_um=80.0, confirm=True)
        floor.store.commit()
        edgewear("backup", "--state-dir", state, "-o", file)
        assert "in use" in edgewear("restore", file, "--state-dir", state, fails=True).output
        expected = cut(floor, 8)
    edgewear("restore", file, "--state-dir", new)
    with shop(new) as floor:
        assert replace(cut(floor, 8), time=expected.time) == expected
    assert (expected.number, expected.model) == (9, bundles[0].id) and not list(statefile.problems(new))
    assert "never overwritten" in edgewear("restore", file, "--state-dir", new, fails=True).output
    assert (
        "not overwritten"
        in edgewear("backup", "--state-dir", state, "-o", new / "state.db", fails=True).output
    )
    file.write_bytes(file.read_bytes()[:-5000])
    edgewear("restore", file, "--state-dir", tmp_path / "third", fails=True)
    assert not (tmp_path / "third" / "state.db").exists()


def test_a_backup_of_a_busy_service_is_of_one_moment(tmp_path):
    done = threading.Event()
    with shop(state := tmp_path / "state") as floor:

        def work():
            while not done.is_set():
                floor.life(made_up_life(0, 4))
                floor.store.commit()

        floor.life(made_up_life(0, 4))
        floor.store.commit()
        (thread := threading.Thread(target=work)).start()
        try:
            for _ in range(5):
                back_up(state, tmp_path / "backup")
                with reading([tmp_path / "backup"]) as [records]:
                    [(life,)] = records.db.execute("SELECT max(life) FROM steps")
                    assert [kept.life.life for kept in all_lives([records])] == list(range(1, life))
        finally:
            done.set()
            thread.join()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_line_of_a_promotion_leaves_the_old_bundle_or_the_new(state, bundles, tmp_path):
    seen = []
    for line in itertools.count(0, 2):
        killed = killed_at(line, lambda: promote(state, bundles[1], "m/T1", "2"))
        seen.append(serving(state))
        if seen[-1][0] == bundles[1].id:
            Promotions(state).roll_back()
        if not killed:
            break
    assert [each for each, _ in itertools.groupby(seen)] == [(bundle.id, []) for bundle in bundles]
    assert {path.name for path in (state / "models").iterdir()} == {
        "promoted.json",
        f"{bundles[0].id}.bundle",
    }


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_line_of_a_backup_or_restore_leaves_a_whole_one_or_none(state, bundles, tmp_path):
    file, new = tmp_path / "backup", tmp_path / "new"
    back_up(state, file)
    for line in itertools.count(0, 5):
        killed = killed_at(line, lambda: (back_up(state, file), restore(file, new)))
        if not (new / "state.db").exists():
            restore(file, new)
        assert serving(new) == serving(state) == (bundles[0].id, [])
        shutil.rmtree(new)
        if not killed:
            break
    assert not list(tmp_path.glob(".*backup*"))


def test_what_takes_over_in_mid_life_reads_passes_that_were_measured_for_another(
    simulated, recordings, bundles, tmp_path
):
    """The gateway sends a channel that the model does without."""

    def play(state, indexes):
        with shop(state, "machines.m.tools.T1.planned_passes = 8") as floor:
            if not indexes.start:
                floor.tell("tool_replaced")
            for window in map(recordings.__getitem__, indexes):
                channels = simulated.channels
                if not floor.bundles.of("m", "T1"):
                    window, channels = np.vstack([window, 0 * window[:1]]), (*channels, "spare")
                last = floor.cut(
                    window=window, length=window.shape[1], channels=channels, rate_hz=simulated.rate_hz
                )
        return replace(last, time=None)

    never, always, changed = (tmp_path / name for name in ("never", "always", "changed"))
    play(always, range(1))
    play(changed, range(6))
    for state in (always, changed):
        promote(state, bundles[0], "m/T1", "1")
    assert play(changed, range(6, 8)) == replace(play(always, range(8)), life=1)
    Promotions(changed).roll_back()
    assert play(changed, range(8, 9)) == play(never, range(9))


def test_rollback_goes_back_one_bundle_at_a_time(edgewear, state, bundles, tmp_path):
    bundles[1].save(tmp_path / "b")
    assert "give --type" in edgewear("promote", tmp_path / "b", "--state-dir", state, fails=True).output
    assert (
        "it has m/T1"
        in edgewear("promote", tmp_path / "b", "--state-dir", state, "--type", "x", fails=True).output
    )
    edgewear("promote", tmp_path / "b", "--state-dir", state, "--type", "m/T1")
    for expected in (bundles[1].id, bundles[0].id):
        assert serving(state) == (expected, [])
        assert f"withdrew {expected}" in edgewear("rollback", "--state-dir", state).output
    assert serving(state) == (None, [])
    assert "none can be" in edgewear("rollback", "--state-dir", state, fails=True).output


def test_a_bundle_put_in_the_config_later_goes_before_a_promoted_one(state, bundles, tmp_path):
    bundles[1].save(tmp_path / "b")
    assert serving(state, f"bundle = '{tmp_path / 'b'}'") == (bundles[1].id, [])


def test_a_damaged_promotion_gives_way_and_is_reported(state, bundles):
    promote(state, bundles[1], "m/T1", "2")
    (state / "models" / f"{bundles[1].id}.bundle").write_bytes(b"PK")
    model, [problem] = serving(state)
    assert model == bundles[0].id and "promoted for m/T1 was refused" in problem
    (state / "models" / "promoted.json").write_text('{"m/T1": [{"id": "../x", "time": ""}]}')
    model, [problem] = serving(state)
    assert model is None and "is damaged" in problem
