"""The service on a state folder that was copied, damaged or deleted, through Mosquitto."""

import shutil

import pytest
from click.testing import CliRunner

import rig
from edgewear_runtime.cli import main


def test_a_cloned_state_folder_has_a_session_of_its_own(service, listener, simulated, recordings, tmp_path):
    with rig.running(service("[machines.a]")):
        pass
    clone = str(shutil.copytree(tmp_path / "state", tmp_path / "clone"))
    with (
        rig.running(service("[machines.a]")),
        rig.running(service("[machines.b]", node="m", state_dir=clone)),
    ):
        for name in "ab":
            mill = rig.Mill(listener.client, simulated.channels, name)
            for samples in recordings[:5]:
                mill.cut(samples)
        assert not any(e["quality"] == "bad" for e in listener.passes(10))


@pytest.mark.parametrize("fault", ["damaged", "vanished"])
def test_a_state_that_is_damaged_or_deleted_is_named_and_the_service_goes_on(
    fault, service, bundle, mosquitto, listener, mill, recordings, tmp_path
):
    file = tmp_path / "state/state.db"
    check = ["--check", "--bundle", str(bundle), "--broker", mosquitto.url, "--state-dir", str(file.parent)]
    with rig.running(service()):
        mill.event("tool_replaced")
        for samples in recordings[:6]:
            mill.cut(samples)
        listener.passes(6)
        if fault == "vanished":
            file.unlink()
            listener.status(lambda status: "state.db vanished" in str(status["problems"]))
    if fault == "damaged":
        content = file.read_bytes()
        page = content.rindex(b"sensing_id") // 4096 * 4096  # holds a step of the tool
        file.write_bytes(content[:page] + bytes(4096) + content[page + 4096 :])
    assert fault in CliRunner().invoke(main, check).stderr
    with rig.running(service()) as serving:
        mill.cut(recordings[6])
        after = listener.passes(7)[-1]
        assert fault in serving.status()["problems"][0]
    assert (
        (after["pass"], after["quality"]) == (7, "good")
        if fault == "vanished"
        else after["quality"] != "good"
    )


def test_estimates_go_on_coming_after_the_state_was_deleted(service, listener, mill, recordings, tmp_path):
    with rig.running(service()) as serving:
        for samples in recordings[:3]:
            mill.cut(samples)
        listener.passes(3)
        rig.settle(serving)
        rig.wait_until(lambda: not serving.store.unsaved)
        (tmp_path / "state/state.db").unlink()
        listener.status(lambda status: "state.db vanished" in str(status["problems"]))
        mill.cut(recordings[3])
        assert listener.passes(4)[-1]["pass"] == 4
