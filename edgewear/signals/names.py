"""Names of channels and columns, and their units, however people spell them."""

import re
import unicodedata
from collections.abc import Iterable

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86_400.0}
MICROMETRES = {"um": 1.0, "mm": 1e3, "in": 25_400.0}

_SPELLINGS = {
    "s": "sec secs second seconds sek sekunde sekunden secondes secondi seg segundos sn с сек 秒",  # noqa: RUF001
    "ms": "msec msecs msek millis millisec millisecond milliseconds millisekunden мс 毫秒",
    "us": "usec usecs micros microsec microsecond microseconds mikrosekunden мкс 微秒",
    "ns": "nsec nanos nanosec nanosecond nanoseconds",
    "min": "mins minute minutes minuten minutos minuti мин",
    "h": "hr hrs hour hours stunden heures horas",
    "d": "day days",
    "um": "micron microns micrometer micrometers micrometre micrometres мкм",
    "mm": "millimeter millimeters millimetre millimetres мм",
    "in": "inch inches",
    "v": "volt volts",
    "a": "amp amps ampere amperes",
    "n": "newton newtons",
    "w": "watt watts",
    "°c": "degc",
    "": "- – unit units",  # noqa: RUF001
}
_SYMBOLS = {word: symbol for symbol, words in _SPELLINGS.items() for word in words.split()}
_ONE_UNIT = (
    r"(?:[numckd]?(?:s|m|n|v|a|w|g|pa|hz|nm|bar|l)|°[cf]?|%|min|h"
    r"|in|rev|rpm|lbf?|psi|db|deg|rad|counts?|ft|ohm|lsb|vrms)"
)
_UNIT = re.compile(rf"(?:1|{_ONE_UNIT}2?)(?:[/-]{_ONE_UNIT}2?)*")


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def words(name: str) -> list[str]:
    """`Wear [µm]` and `wear_um` both give ["wear", "um"]."""
    return re.findall(r"[^\W\d_]+|\d+", name_key(name).replace("μ", "u"))


def unit_key(unit: str) -> str:
    """Equal for spellings of one unit, such as `Volts` and `[V]`. Empty for no unit."""
    key = re.sub(r"[\s\[\]()^*·.]", "", name_key(unit).replace("μ", "u"))
    return _SYMBOLS.get(key, key)


def is_unit(text: str) -> bool:
    return text != "1" and bool(_UNIT.fullmatch(unit_key(text)))


def split_unit(label: str) -> tuple[str, str]:
    """`Fx [N]`, `Fx (N)` and `Fx / N` give ("Fx", "N"). `Response (Trigger)` and `ai[0]` stay whole."""
    match = re.fullmatch(r"(.*\S)(?:\s*\[([^\d\]][^\]]*|1/\w+|)\]|\s*\((.+)\)| / (.+))", label)
    if match and (match[2] is not None or is_unit(match[3] or match[4])):
        return match[1], (match[2] or match[3] or match[4] or "").strip()
    return label, ""


def is_called(label: str, name: str) -> bool:
    """Whether a column's label is this name, with or without a unit."""
    return name_key(name) in (name_key(label), name_key(split_unit(label)[0]))


def natural_key(name: object) -> list[tuple[str, int]]:
    """Sorts cut10 after cut9."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", str(name).casefold())]


def listed(names: Iterable[object], most: int = 6) -> str:
    """For a message that stays short: `a, b, c and 9 more`."""
    every = list(map(str, names))
    return ", ".join(every[:most]) + f" and {len(every) - most} more" * (len(every) > most)


class Spellings(dict[str, str]):
    """Call it with each name in turn: one that was seen before comes back as it was first spelt."""

    def __call__(self, name: str) -> str:
        return self.setdefault(name_key(name), name)
