"""Seeded random faults through Mosquitto: `python scripts/soak_faults.py [FAULTS] [SEED]`."""

import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import chaos
import rig

if __name__ == "__main__":
    count, seed = [*map(int, sys.argv[1:]), 0][:2] if sys.argv[1:] else (200, 0)
    faults = random.Random(seed).choices(chaos.FAULTS, k=count)
    schedule = [each for fault in faults for each in (fault, None)]  # every other life is spared
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        setting = rig.simulated_bundle(folder)
        clean = chaos.play(*setting, folder / "clean", 2 * count)
        heard = chaos.play(*setting, folder / "faulty", 2 * count, schedule, seed)
    print("passed", dict(Counter(faults)), dict(chaos.verify(heard, clean)))
