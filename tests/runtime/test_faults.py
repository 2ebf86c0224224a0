import chaos


def test_nothing_is_lost_or_doubled_across_faults(bundle, simulated, mosquitto, tmp_path):
    recordings = [simulated.recording(each).samples.astype("f4") for each in simulated.lives[-1].passes[:4]]
    setting = (bundle, simulated.channels, recordings)
    clean = chaos.play(*setting, tmp_path / "clean", lives=5)
    heard = chaos.play(*setting, tmp_path / "faulty", lives=5, faults=["drop", "kill", "broker", "drop"])
    assert chaos.verify(heard, clean)["compared"] >= 5
