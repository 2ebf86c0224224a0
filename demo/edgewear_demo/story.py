"""The whole story on simulated tools: a service that starts with nothing counts, then reads the load, and
then gives wear from a model that was trained on its own history."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from edgewear.errors import InputError
from edgewear.estimator.estimate import Estimate
from edgewear.output.console import note, table
from edgewear_demo.floor import Floor
from edgewear_demo.shop import CONFIG, Shop, endmill
from edgewear_demo.stage import embedded_broker, free_port, service
from edgewear_retrain.retraining import retrain
from edgewear_runtime.config import HttpSettings
from edgewear_runtime.outlets.web.access import TOKEN_FILE

MACHINE, TOOL = "mill-1", "T7"
LIVES, MEASURE_EVERY = 5, 10  # before the model; and passes

Followed = list[tuple[float, Estimate]]  # the true wear, and the estimate, of each pass of a life


def run_demo(seed: int = 0, stay: bool = False, http: str | None = None) -> None:
    """Print estimates beside the truth. With `stay`, go on to run a simulated shop until Ctrl-C."""
    http = http or str(free_port())
    page = HttpSettings(http).url
    with tempfile.TemporaryDirectory(prefix="edgewear-demo-") as scratch, embedded_broker() as broker:
        folder = Path(scratch)
        (folder / "edgewear.toml").write_text(CONFIG)
        note(f"Starting a broker, and the service with no model. Its page is {page}")
        with (
            service(folder, broker, http) as process,
            Floor(lambda: process.poll() is None).connected(broker) as floor,
        ):
            tell(floor, folder, np.random.default_rng(seed))
            if not stay:
                note("To keep the page up, with a simulated shop on it: edgewear demo --stay")
                return
            token = (folder / TOKEN_FILE).read_text().strip()
            print(
                f"\nPage:      {page}#token={token}\nTerminal:  edgewear watch --broker {broker.url}",
                flush=True,
            )
            note("A simulated shop is cutting. Ctrl-C ends it.")
            with suppress(KeyboardInterrupt):
                Shop(floor, seed).run()


def tell(floor: Floor, state_dir: Path, rng: np.random.Generator) -> None:
    floor.tell(MACHINE, "tool_replaced", TOOL)
    heading("1/3 Counts. Of the first tool, nothing is known: edgewear counts, and soon follows its load")
    first = follow(floor, rng, measured=True)
    show(
        [*first[:2], *first[3 :: -(-len(first) // 5)]],
        "basis",
        "cutting_s",
        "load_rise",
        "passes_left",
        "state",
    )

    heading("2/3 Load. Each tool here runs until it is worn out, and teaches when to replace the next")
    rows = []
    for _ in range(LIVES - 1):
        life = follow(floor, rng, measured=True)
        wear_um, said = next((each for each in life if each[1].state == "replace"), life[-1])
        rows.append(
            [said.life, said.basis, said.number if said.state == "replace" else None, wear_um, len(life)]
        )
    print(table(["life", "basis", "replace_at", "true_um_then", "worn_out_at"], rows))

    heading(
        f"3/3 A model. The tools were measured every {MEASURE_EVERY} passes, so `edgewear retrain` has enough"
    )
    [verdict] = retrain([state_dir])
    print(verdict.reason, flush=True)
    if verdict.outcome != "promoted":
        raise InputError("no model was promoted from these simulated tools; try another --seed")
    floor.wait_for(lambda: verdict.model in floor.status["bundles"])
    print("The service has taken up the INT8 model by itself. This is a tool that it has never seen:\n")
    unseen = follow(floor, rng, measured=False)
    show(unseen[(len(unseen) - 1) % 3 :: 3], "wear_um", "wear_low_um", "wear_high_um", "passes_left", "state")
    error = np.mean([abs((said.wear_um or 0.0) - wear_um) for wear_um, said in unseen])
    print(
        f"\nMean error {error:.1f} um over {len(unseen)} passes. Simulated: it says nothing about real tools."
    )


def follow(floor: Floor, rng: np.random.Generator, measured: bool) -> Followed:
    """Run the pocket's tool until it is worn out, and replace it."""
    life: Followed = []
    for number, (wear_um, samples) in enumerate(endmill(rng), 1):
        if not (said := floor.mill(MACHINE, TOOL, samples)):
            raise InputError("the demo's tool was retired")
        life.append((wear_um, said))
        if measured and number % MEASURE_EVERY == 1:
            floor.tell(MACHINE, "wear_measured", TOOL, wear_um=round(wear_um), confirm=True)
    floor.tell(MACHINE, "tool_replaced", TOOL, ended="worn", wear_um=round(wear_um), confirm=True)
    return life


def heading(words: str) -> None:
    print(f"\n{words}\n", flush=True)


def show(life: Followed, *keys: str) -> None:
    def cell(said: Estimate, key: str) -> object:
        value = getattr(said, key)
        return f"{value:+.0%}" if key == "load_rise" and value is not None else value

    rows = ([said.number, wear_um, *(cell(said, key) for key in keys)] for wear_um, said in life)
    print(table(["pass", "true_um", *keys], rows), flush=True)
