"""Playing recordings to a broker, as a gateway would."""

import time
import uuid
from typing import Any

import msgspec
import numpy as np

from edgewear.console import progress
from edgewear.dataset import Dataset
from edgewear.errors import InputError
from edgewear_runtime import frames, topics
from edgewear_runtime.broker import Broker
from edgewear_runtime.events import Event, Type

FRAME_SAMPLES = 1000


def replay(dataset: Dataset, broker: Broker, machine: str, speed: float = 1.0, as_json: bool = False) -> int:
    """Play each life in a pocket of its name, at `speed` times real time (0: unpaced). Returns the passes."""
    topics.checked(machine, "machine")
    for life in dataset.lives:
        topics.checked(life.tool, "tool")
    if dataset.features or dataset.rate_hz is None:
        raise InputError(f"{dataset.path}: replay needs recordings and their sample rate")
    stream, position = uuid.uuid4().hex[:12], 0
    encode = frames.encode_json if as_json else frames.encode_binary

    with broker.session() as client:

        def send(kind: Type, tool: str, **fields: Any) -> None:
            event = Event(uuid.uuid4().hex, kind, position, tool, stream, **fields)
            client.publish(topics.events(machine), msgspec.json.encode(event), qos=1).wait_for_publish(10)

        for life in dataset.lives:
            send("tool_replaced", life.tool)
            send("tool_selected", life.tool)
            for each in progress(life.passes, life.tool):
                samples = dataset.recording(each).samples.astype(np.float32)
                send(
                    "pass_start",
                    life.tool,
                    number=each.number,
                    conditions=each.conditions,
                    operation=each.operation,
                )
                for offset in range(0, samples.shape[1], FRAME_SAMPLES):
                    part = samples[:, offset : offset + FRAME_SAMPLES]
                    frame = frames.Frame(position, dataset.channels, part, dataset.rate_hz, stream)
                    client.publish(topics.samples(machine), encode(frame))
                    position += part.shape[1]
                    time.sleep(part.shape[1] / dataset.rate_hz / speed if speed else 0)
                send("pass_end", life.tool)
    return sum(len(life.passes) for life in dataset.lives)
