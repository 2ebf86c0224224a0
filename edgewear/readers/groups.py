"""Which signals of a file were sampled together, and which such group is meant."""

from collections import Counter, defaultdict
from dataclasses import replace

from edgewear.errors import InputError
from edgewear.readers.contents import Signal
from edgewear.readers.options import Request, advice
from edgewear.signals.names import listed, name_key
from edgewear.signals.recording import find_channels


def choose_group(signals: list[Signal], request: Request) -> list[Signal]:
    groups, wanted = _groups(signals), request.options.group
    if not groups:
        raise InputError(f"{request.path}: holds no samples: it has no column of real numbers")
    chosen = list(groups.values())
    if wanted and (len(groups) > 1 or chosen[0][0].group):
        chosen = _named_groups(groups, wanted)
    if len(chosen) > 1 and request.channels:
        chosen = [g for g in chosen if find_channels(tuple(s.name for s in g), request.channels)] or chosen
    if len(chosen) == 1:
        return chosen[0]
    lines = [
        f"  {label}: {group[0].length} samples of {listed((s.name or 'unnamed' for s in group), 8)}"
        for label, group in list(groups.items())[:20]
    ] + [f"  and {len(groups) - 20} more"] * (len(groups) > 20)
    cause = f"has no single group {wanted!r}" if wanted else f"holds {len(groups)} groups of channels"
    raise InputError("\n".join([f"{request.path}: {cause}; {advice('group', 'NAME')}, one of:", *lines]))


def _groups(signals: list[Signal]) -> dict[str, list[Signal]]:
    """Signals that were sampled together, under the shortest label that tells them from the rest."""
    rates = {(signal.group, signal.length): signal.rate_hz for signal in signals if signal.rate_hz}
    signals = [s if s.rate_hz else replace(s, rate_hz=rates.get((s.group, s.length))) for s in signals]
    longest: dict[tuple[str, float | None], int] = defaultdict(int)
    for signal in signals:
        longest[signal.group, signal.rate_hz] = max(longest[signal.group, signal.rate_hz], signal.length)
    (_, main_hz), most = max(longest.items(), key=lambda each: each[1], default=(("", None), 0))
    together: dict[tuple[str, float | None, int], list[Signal]] = defaultdict(list)
    for signal in signals:
        # A few numbers beside long signals are settings, unless they have a rate of their own.
        if signal.length >= 16 or signal.length * 10 > most or signal.rate_hz not in (None, main_hz):
            full = longest[signal.group, signal.rate_hz]
            stopped_early = signal.rate_hz and signal.length >= 0.9 * full
            together[signal.group, signal.rate_hz, full if stopped_early else signal.length].append(signal)
    for key, members in list(together.items()):  # a time axis that is kept apart goes with what it fits
        if all(signal.is_called_clock() for signal in members) and len(together) > 1:
            del together[key]
            for (_, _, length), others in together.items():
                others += members * (length == key[2])
    in_group, at_rate = Counter(key[0] for key in together), Counter(key[:2] for key in together)

    def label(group: str, rate_hz: float | None, length: int) -> str:
        if group and in_group[group] == 1:
            return group
        mark = f"{rate_hz:g}Hz" if rate_hz and at_rate[group, rate_hz] == 1 else f"{length}samples"
        return f"{group}@{mark}" if group else mark

    return {label(*key): members for key, members in together.items()}


def _named_groups(groups: dict[str, list[Signal]], wanted: str) -> list[list[Signal]]:
    """By label; failing that by a part of it, by rate, or by a channel's name."""
    key = name_key(wanted).strip("/")
    return [group for label, group in groups.items() if name_key(label) == key] or [
        group
        for label, group in groups.items()
        if key in name_key(label).replace("@", "/").split("/")
        or key.removesuffix("hz").strip() == f"{group[0].rate_hz or 0:g}"
        or any(key == name_key(signal.name or signal.origin) for signal in group)
    ]
