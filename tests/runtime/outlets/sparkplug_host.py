"""A Sparkplug host application that asserts the specification's rules on all that it hears."""


class Host:
    """Takes payloads in the shape that npm's sparkplug-payload decodes them to."""

    def __init__(self):
        self.verbs, self.bd_seqs, self.wraps = [], [], 0
        self.tags = {}  # device, then metric name: the metric as last heard live
        self.live, self.historical = [], []  # the estimates that DDATA carried
        self.online, self.dead = False, set()

    def hear(self, topic, payload, qos, retained=False):
        namespace, _, verb, _, *device = topic.split("/")
        device = device[0] if device else None
        metrics = {metric["name"]: metric for metric in payload.get("metrics", [])}
        assert namespace == "spBv1.0" and not retained and qos == (verb == "NDEATH")
        assert (device is None) == verb.startswith("N")
        assert len(metrics) == len(payload.get("metrics", []))
        if verb == "NDEATH":
            assert list(metrics) == ["bdSeq"] and "seq" not in payload
            self.online &= metrics["bdSeq"]["value"] != self.bd_seqs[-1] if self.bd_seqs else False
        else:
            assert payload["timestamp"] and all(m["timestamp"] and m["type"] for m in metrics.values())
            self.count(verb, payload["seq"])
            getattr(self, verb.lower())(device, metrics)
        self.verbs.append(verb)

    def count(self, verb, seq):
        assert verb == "NBIRTH" or self.online, f"{verb} outside a session"
        assert seq == (0 if verb == "NBIRTH" else (self.seq + 1) % 256)
        self.wraps += verb != "NBIRTH" and seq == 0
        self.seq = seq

    def nbirth(self, _, metrics):
        rebirth, bd_seq = metrics["Node Control/Rebirth"], metrics["bdSeq"]
        assert (rebirth["type"], rebirth["value"], bd_seq["type"]) == ("Boolean", False, "Int64")
        assert "alias" not in rebirth and 0 <= bd_seq["value"] <= 255
        self.bd_seqs.append(bd_seq["value"])
        self.online, self.tags, self.dead, self.has_data = True, {None: metrics}, set(), False

    def dbirth(self, device, metrics):
        if device in self.dead:  # back from silence, with the metrics that it had
            assert metrics.keys() == self.tags[device].keys()
        else:
            assert not self.has_data and device not in self.tags
        assert not any(metric.get("isHistorical") for metric in metrics.values())
        self.dead.discard(device)
        self.tags[device] = metrics

    def ddeath(self, device, _):
        assert device in self.tags and device not in self.dead
        self.dead.add(device)

    def ndata(self, device, metrics):
        assert device not in self.dead
        assert all(self.tags[device][name]["type"] == metric["type"] for name, metric in metrics.items())
        self.has_data = True
        self.tags[device] |= {name: m for name, m in metrics.items() if not m.get("isHistorical")}

    def ddata(self, device, metrics):
        self.ndata(device, metrics)
        (historical,) = {bool(metric.get("isHistorical")) for metric in metrics.values()}
        (tool,) = {name.split("/")[0] for name in metrics}
        (self.historical if historical else self.live).append(as_estimate(device, tool, metrics))

    def estimate(self, machine, tool):
        """The tool's tags as a JSON estimate, or None before its birth."""
        known = f"{tool}/wear_um" in self.tags.get(machine, ())
        return as_estimate(machine, tool, self.tags[machine]) if known else None


def as_estimate(machine, tool, metrics):
    fields = {name.split("/")[1]: m["value"] for name, m in metrics.items() if name.startswith(f"{tool}/")}
    for command in ("replace", "measure_um", "confirm_um", "undo"):
        fields.pop(command, None)
    reasons = fields["reasons"].split(",") if fields["reasons"] else []
    return fields | {"machine": machine, "tool": tool, "reasons": reasons}
