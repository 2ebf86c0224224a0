"""Simulated milling tools, for the demo and the tests. They back no claim about accuracy."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edgewear.dataset.layouts.settings import Settings, write_dataset
from edgewear.errors import InputError

CHANNELS = ("fx", "fy", "fz", "vx", "vy", "vz", "ae")
NEW = np.array([3.0, 6.0, 4.0, 0.08, 0.08, 0.09, 0.02])  # standard deviations at 30 um: N, g and V
WORN = np.array([50.0, 17.0, 31.0, 0.2, 0.2, 0.22, 0.04])  # and at 190 um
NOISE_SHARE = np.array([0.15, 0.15, 0.15, 0.7, 0.7, 0.7, 0.9])
TOOTH_HZ = 520.0


def wear_curve(passes: int, rng: np.random.Generator) -> np.ndarray:
    """Wear in um after each pass: a quick run-in, a steady stretch, then a steep end."""
    used = np.arange(1, passes + 1) / passes
    run_in = rng.uniform(40, 55) * (1 - np.exp(-used / 0.06))
    return 30 + run_in + rng.uniform(30, 50) * used + rng.uniform(60, 80) * used ** rng.uniform(3, 6)


def simulate_life(
    passes: int, samples: int, rate_hz: float, rng: np.random.Generator
) -> Iterator[tuple[float, np.ndarray]]:
    """The wear and the recording (channels x samples, float32) of each pass of one tool."""
    gain = rng.lognormal(0, 0.06, len(CHANNELS))  # no two tools, or mountings, are alike
    turn = 2 * np.pi * min(TOOTH_HZ, rate_hz / 8) * np.arange(samples) / rate_hz
    for wear_um in wear_curve(passes, rng):
        worn = (wear_um - 30) / 160
        size = NEW * (WORN / NEW) ** worn * gain * rng.lognormal(0, 0.03, len(CHANNELS))
        phase = rng.uniform(0, 2 * np.pi, (len(CHANNELS), 1))
        teeth = np.sin(turn + phase) + (0.3 + 0.4 * worn) * np.sin(2 * (turn + phase))
        teeth += 0.15 * np.sin(turn / 3 + phase)  # run-out, once a turn of three flutes
        noise = rng.standard_normal(teeth.shape) * NOISE_SHARE[:, None]
        signal = teeth / teeth.std() * np.sqrt(1 - NOISE_SHARE[:, None] ** 2) + noise
        offset = np.array([0.6, 0.3, 0.5, 0, 0, 0, 4])[:, None]
        yield float(wear_um), ((signal + offset) * size[:, None]).astype(np.float32)


def simulate_dataset(
    folder: str | Path,
    tools: int = 5,
    passes: int = 40,
    samples: int = 4000,
    rate_hz: float = 10_000,
    seed: int = 0,
) -> Path:
    """Write a data set of simulated tools, named sim1, sim2, ..., that last about `passes` passes."""
    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: is not empty")
    rows = []
    for index in range(tools):
        tool, rng = f"sim{index + 1}", np.random.default_rng([seed, index])
        (folder / tool).mkdir(parents=True)
        life = simulate_life(max(round(passes * rng.uniform(0.75, 1.25)), 1), samples, rate_hz, rng)
        for number, (wear_um, recording) in enumerate(life, 1):
            file = f"{tool}/pass{number:04}.npy"
            np.save(folder / file, recording.T)
            rows.append({"tool": tool, "pass": number, "file": file, "wear_um": round(wear_um, 2)})
    write_dataset(folder, rows, Settings(sample_rate_hz=rate_hz, channels=CHANNELS, simulated=True))
    return folder
