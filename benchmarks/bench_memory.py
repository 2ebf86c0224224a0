"""The resident size of the service, with the default window, through Mosquitto.

One machine has first cut twelve passes of 1 s, which fills its history. Peaks are the kernel's high-water
mark. The large JSON frames hold single digits, which is the most samples that their size allows. A further
machine is in mid-pass, and is counted between 1 and 51 machines.
"""

import tempfile
import time
from collections.abc import Iterator

import plant
import rig
from edgewear_runtime.mqtt import topics
from edgewear_runtime.mqtt.broker import Broker
from timing import Row

LARGE = 2_200_000  # samples in a frame of 31 MB


def large_frame(first: int) -> bytes:
    channels = ",".join(f'"{name}":[{"1,2," * (LARGE // 2 - 1)}1,2]' for name in plant.CHANNELS)
    return f'{{"first_sample":{first},"channels":{{{channels}}}}}'.encode()


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        bundle = plant.default_bundle(folder)
        with plant.serving(bundle) as (url, process), Broker(url).session() as client:
            mill = rig.Mill(client, plant.CHANNELS, binary=True)

            def after_passes(seconds: float, count: int) -> tuple[float, float]:
                for _ in range(count):
                    plant.cut(mill, seconds, lambda: plant.settle(process))
                    mill.event("pass_end", sample=mill.position).wait_for_publish()
                time.sleep(0.5)
                return plant.resident_mb(process)

            after_passes(1, 12)
            one, short = after_passes(1, 2)
            yield Row("One machine", "The target", one, 180, "MB", "1")
            yield Row(
                "Peak in a pass of 10 minutes",
                "In one of 1 s",
                after_passes(600, 1)[1],
                short,
                "MB",
                "20 MB more",
            )

            for count in (1, 11):
                for _ in range(count):
                    client.publish(topics.samples("mill"), large_frame(mill.position)).wait_for_publish()
                    mill.position += LARGE
                    plant.settle(process)
                time.sleep(3)
                after, peak = plant.resident_mb(process)
                if count == 1:
                    yield Row("Peak for a JSON frame of 31 MB", "Before it", peak, one, "MB")
            yield Row("After twelve such frames", "Before them", after, one, "MB")

        with plant.serving(bundle) as (url, process), plant.streaming(url, 51, 5) as gateway:
            gateway.wait()
            further = (plant.resident_mb(process)[0] - one) / 50
            yield Row("Each further machine", "Holding its pass of 4.4 s", further, 6.16, "MB")
