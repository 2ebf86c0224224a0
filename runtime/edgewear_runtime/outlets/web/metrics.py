"""Prometheus metrics. Passes are counted as they happen; the rest is read from the service at each scrape."""

from collections.abc import Iterator
from typing import get_args

import msgspec
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edgewear.estimator.estimate import Alarm, Estimate
from edgewear.estimator.quality import Quality
from edgewear_runtime.outlets import Plant

LATENCY_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
TOOL_GAUGES = {
    "wear_um": "Flank wear in micrometres",
    "wear_low_um": "Low end of the 90% interval",
    "wear_high_um": "High end of the 90% interval",
    "limit_um": "Wear at which the tool is worn out",
    "life_used": "Share of the tool's life used",
    "passes_left": "Passes until the limit",
    "parts_left": "Parts until the limit",
    "passes_left_low": "A cautious figure for the passes left",
    "cutting_left_s": "Cutting time until the limit",
    "cutting_s": "Cutting time in this life",
    "parts": "Parts cut in this life",
    "load_rise": "Rise in load since the tool was new: 0.23 is 23%",
    "measure_now": "1 where a measurement would probably let the tool run longer",
}
SCORE_GAUGES = {
    "measurements": "Measurements on the scorecard",
    "mae_um": "Mean absolute error against them",
    "unaided_mae_um": "The same, had each tool not been measured before",
    "coverage": "Share of them inside the 90% interval",
    "promised_mae_um": "The error that the bundle promised",
    "promised_coverage": "The coverage that the bundle promised",
    "retrain": "1 once the scores have drifted past the promise",
}


class Metrics(Collector):
    def __init__(self, plant: Plant) -> None:
        self.plant, self.registry = plant, CollectorRegistry()
        self.passes = Counter(
            "edgewear_passes", "Passes scored", ["machine", "quality"], registry=self.registry
        )
        self.latency = Histogram(
            "edgewear_latency_seconds",
            "From the end of a pass to its committed estimate",
            buckets=LATENCY_BUCKETS_S,
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def count(self, estimate: Estimate, latency_s: float) -> None:
        if estimate.cause == "pass":
            for quality in get_args(Quality):  # from zero, or increase() would miss the first bad pass
                self.passes.labels(estimate.machine, quality).inc(quality == estimate.quality)
            self.latency.observe(latency_s)

    def text(self) -> bytes:
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        status, tools = msgspec.to_builtins(self.plant.status()), self.plant.latest()
        yield GaugeMetricFamily("edgewear_healthy", "1 while /healthz answers 200", self.plant.healthy())
        yield GaugeMetricFamily("edgewear_outbox", "Estimates waiting for the broker", status["outbox"])
        yield GaugeMetricFamily(
            "edgewear_silent_machines", "Streams that have stopped", len(status["silent"])
        )
        for key, words in (("refused", "Messages refused"), ("dropped", "Messages dropped for want of room")):
            counter = CounterMetricFamily(f"edgewear_{key}", words, labels=["kind"])
            for kind, count in status[key].items():
                counter.add_metric([kind], count)
            yield counter
        for field, words in SCORE_GAUGES.items():
            scores = {(model,): score[field] for model, score in status["scorecards"].items()}
            yield _gauge(f"edgewear_model_{field}", words, ["model"], scores)
        for field, words in TOOL_GAUGES.items():
            values = {(e.machine, e.tool): getattr(e, field) for e in tools}
            yield _gauge(f"edgewear_tool_{field}", words, ["machine", "tool"], values)
        passes = {(e.machine, e.tool): e.number for e in tools}
        yield _gauge("edgewear_tool_passes", "Passes cut in this life", ["machine", "tool"], passes)
        alarms = {(e.machine, e.tool, alarm): e.alarm == alarm for e in tools for alarm in get_args(Alarm)}
        yield _gauge("edgewear_tool_alarm", "1 while it is set", ["machine", "tool", "alarm"], alarms)
        bases = {(e.machine, e.tool, e.basis): 1 for e in tools}
        yield _gauge("edgewear_tool_basis", "What the advice rests on", ["machine", "tool", "basis"], bases)
        states = {(e.machine, e.tool, e.state, e.quality): 1 for e in tools}
        yield _gauge(
            "edgewear_tool_info", "State and quality", ["machine", "tool", "state", "quality"], states
        )


def _gauge(name: str, words: str, labels: list[str], values: dict) -> Metric:
    """What is unknown has no sample, so that it cannot be plotted as zero."""
    gauge = GaugeMetricFamily(name, words, labels=labels)
    for label_values, value in values.items():
        if value is not None:
            gauge.add_metric(label_values, value)
    return gauge
