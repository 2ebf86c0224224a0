"""Memory over many passes, and then under bad messages: `python scripts/soak_memory.py [PASSES]`."""

import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import rig
from edgewear_runtime.mqtt import topics

GROWTH_ALLOWED_MB = 5  # from the first fifth of a phase to its end


def passes(mill: rig.Mill, listener: rig.Listener, recordings: list, count: int) -> Iterator[None]:
    for done in range(0, count, 10):
        if done % 1000 == 0 and done < count / 2:  # the last life never ends
            mill.event("tool_replaced", tool="T1")
        for index in range(10):
            mill.cut(recordings[index % len(recordings)])
        mill.event("wear_measured", wear_um=60)
        rig.wait_until(lambda: any(e["cause"] == "measurement" for e in listener.estimates))
        assert all(e["quality"] != "bad" for e in listener.estimates)
        listener.estimates.clear()
        yield


def rubbish(mill: rig.Mill, listener: rig.Listener, recordings: list, count: int) -> Iterator[None]:
    chance = random.Random(0)
    for _ in range(max(count, 100_000) // 50):  # with fewer, the inbox and the caches are still filling
        for _ in range(100):
            machine = chance.choice(["mill", f"ghost{chance.random()}"])
            topic = chance.choice([topics.samples, topics.events])(machine)
            head = chance.choice([b"", b"EWF\x01", b"[" * 5000, b'{"id": "x", "type": '])
            sent = mill.client.publish(
                topic, head + chance.randbytes(chance.randrange(5000)), chance.randrange(2)
            )
        sent.wait_for_publish()
        yield


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as scratch, rig.Mosquitto(scratch) as broker:
        bundle, channels, recordings = rig.simulated_bundle(Path(scratch), samples=500)
        flags = ["--bundle", bundle, "--broker", broker.url, "--state-dir", scratch]
        with (
            rig.listening(broker.url) as listener,
            rig.serving(listener, *flags, stderr=subprocess.DEVNULL) as process,
        ):
            mill, service = rig.Mill(listener.client, channels, binary=True), psutil.Process(process.pid)
            for phase in (passes, rubbish):
                sizes = [service.memory_info().rss / 1e6 for _ in phase(mill, listener, recordings, count)]
                disk_mb = sum(file.stat().st_size for file in Path(scratch).glob("state.db*")) / 1e6
                fifths = [round(sizes[len(sizes) * k // 5 - 1], 1) for k in range(1, 6)]
                print(f"{phase.__name__}: resident MB by fifths {fifths}, state {disk_mb:.0f} MB", flush=True)
                assert fifths[-1] - fifths[0] < GROWTH_ALLOWED_MB
            print("refused", listener.statuses[-1]["refused"], "dropped", listener.statuses[-1]["dropped"])
