"""Write what a user would have stored, from simulated tools: `freeze_formats.py tests/stored/RELEASE`.

Run it once for each release that changes a format. tests/stored/test_stored.py opens every such folder.
"""

import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec

from edgewear.dataset import load_dataset
from edgewear.dataset.simulate import simulate_dataset
from edgewear.predict import predict
from edgewear_export.release import export
from edgewear_runtime.tools.promoting import promote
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

    state = ["--state-dir", scratch / "state"]
    with rig.Mosquitto(scratch) as broker, rig.listening(broker.url) as listener:
        config = scratch / "edgewear.toml"
        config.write_text(f"[machines.mill]\nbundle = '{folder.absolute() / 'bundle'}'\n[machines.lathe]")
        with rig.serving(listener, "--config", config, "--broker", broker.url, *state, "--node", "frozen"):
            mill, lathe = (rig.Mill(listener.client, dataset.channels, name) for name in ("mill", "lathe"))
            mill.event("tool_replaced", tool="T1")
            for each in dataset.lives[0].passes[:SERVED]:
                mill.cut(dataset.recording(each).samples, tool="T1")
            lathe.event("tool_replaced", tool="T2")
            for number in range(2 * SERVED):  # two lives with no bundle, each measured as it comes out
                lathe.event("pass", tool="T2", values={"load": 20 + number % SERVED}, simulated=True)
                if number % SERVED == SERVED - 1:
                    lathe.event("tool_replaced", tool="T2", ended="worn", wear_um=200 + number)
            rig.wait_until(lambda: any(e["life"] == 3 for e in listener.estimates))
            listener.passes(3 * SERVED)
    with closing(
        sqlite3.connect(scratch / "state/state.db")
    ) as db:  # which computer made it is of no interest
        db.executescript("DELETE FROM facts WHERE kind = 'session' AND name = 'home'; VACUUM")
    shutil.copy(scratch / "state/state.db", folder)
    (folder / "history.jsonl").write_bytes(edgewear("history", *state, "--json"))
    edgewear("history", *state, "-o", scratch / "sets")
    shutil.copytree(
        next(each.parent for each in (scratch / "sets").rglob("passes.csv") if "T2" in str(each)),
        folder / "table",
    )
    promote(scratch / "state", bundle, "mill/T1", "2027-01-01T00:00:00.000Z")
    edgewear("backup", *state, "-o", folder / "backup")


def edgewear(*arguments: object) -> bytes:
    return subprocess.check_output([sys.executable, "-m", "edgewear", *map(str, arguments)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
