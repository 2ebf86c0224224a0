"""Write what a user would have stored, from simulated tools: `freeze_formats.py tests/stored/RELEASE`.

Run it once for each release that changes a format. tests/stored/test_stored.py opens every such folder.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import msgspec

from edgewear.dataset import load_dataset
from edgewear.dataset.simulate import simulate_dataset
from edgewear.predict import predict
from edgewear_export.release import export
from edgewear_train.fitting import train
from edgewear_train.recipe import Options

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import rig

SERVED = 5  # passes, before the state is frozen


def main(folder: Path, scratch: Path) -> None:
    tools = load_dataset(simulate_dataset(scratch / "tools", tools=3, passes=20, samples=128))
    model = train(tools, options=Options(channels=("fx",)))
    dataset = load_dataset(simulate_dataset(folder / "dataset", tools=1, passes=8, samples=128, seed=1))
    model.save(folder / "model")
    bundle = export(model, int8=True)
    bundle.save(folder / "bundle")
    (folder / "estimates.json").write_bytes(
        msgspec.json.encode([e.wear_um for e in predict(bundle, dataset)])
    )

    with rig.Mosquitto(scratch) as broker, rig.listening(broker.url) as listener:
        flags = ["--bundle", folder / "bundle", "--broker", broker.url, "--state-dir", scratch / "state"]
        with rig.serving(listener, *flags):
            mill = rig.Mill(listener.client, dataset.channels)
            mill.event("tool_replaced", tool="T1")
            for each in dataset.lives[0].passes[:SERVED]:
                mill.cut(dataset.recording(each).samples, tool="T1")
            listener.passes(SERVED)
    shutil.copy(scratch / "state/state.db", folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
