"""Dates and times in the names of recordings, which say in what order they were cut."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import pairwise

from edgewear.errors import InputError

_MONTHS = (
    "jan|january|januar|janv|janvier|ene|enero|gennaio",
    "feb|february|februar|févr?|février|febrero|febbraio",
    "mar|march|mär|mrz|märz|mars|marzo",
    "apr|april|avr|avril|abr|abril|aprile",
    "may|mai|mayo|mag|maggio",
    "jun|june|juni|juin|junio|giu|giugno",
    "jul|july|juli|juil|juillet|julio|lug|luglio",
    "aug|august|août|ago|agosto",
    "sept?|september|septembre|septiembre|settembre",
    "o[ck]t|o[ck]tober|octobre|octubre|ott|ottobre",
    "nov|november|novembre|noviembre",
    "de[cz]|de[cz]ember|déc|décembre|dic|diciembre|dicembre",
)
_MONTH = rf"(?<![^\W\d_])(?:{'|'.join(_MONTHS)})(?![^\W\d_])"
_YEAR, _GAP = r"(?:19|20)\d\d", r"[-_., ]{0,2}"
_DATES = (
    rf"{_YEAR}(?P<a>[-_./])\d\d?(?P=a)\d\d?|{_YEAR}[01]\d[0-3]\d",
    rf"\d\d?(?P<b>[-_. ])\d\d?(?P=b){_YEAR}|[0-3]\d[0-3]\d{_YEAR}|\d\d(?P<c>[-.])\d\d(?P=c)\d\d",
    rf"{_YEAR}{_GAP}{_MONTH}{_GAP}\d\d?|\d\d?{_GAP}{_MONTH}(?:{_GAP}{_YEAR}|-?\d\d)?",
    rf"{_MONTH}{_GAP}\d\d?(?:{_GAP}{_YEAR})?",
)
_TIME = r"(\d\d?(?=[-_.:h])|\d\d)[-_.:h]?(\d\d)(?:[-_.:m]?(\d\d)s?(?:[-_.,]?(\d{3,6}))?)?(?: ?_?([ap])m)?"
STAMP = re.compile(
    rf"(?<!\d)(?:(?P<date>{'|'.join(_DATES)})(?:(?:[T _,-]*| at )(?P<time>{_TIME}))?|\d{{9,}})(?!\d)",
    re.IGNORECASE,
)
# These could be any numbers. They are dates only where every name has one, and together they make sense.
_SHORT = re.compile(rf"(?<![\d.])(?P<date>\d\d[-_.]\d\d|\d{{6}})\.?(?:[ _-]+(?P<time>{_TIME}))?(?![\d.])")
_TIME_FIRST = re.compile(
    rf"(?<!\d)(\d\d[-.]\d\d(?:[-.]\d\d)?)[ _](\d\d[-.]\d\d[-.]{_YEAR}|{_YEAR}-\d\d-\d\d)(?![ _]?\d)"
)
ORDERS = ("ymd", "dmy", "mdy")


def in_time_order(names: list[str], stated: str | None) -> list[int] | None:
    """The positions of these names, earliest first. None unless each has a date.

    01.02.2026 is read in every order of day and month that fits all the names. Where those disagree on the
    sequence, `stated` must choose.
    """
    names = list(map(_plain, names))
    if not (matches := _in_each(STAMP, names) or _short_dates(names)):
        return None
    if not any(match["date"] for match in matches):  # seconds since 1970, or a serial number
        return sorted(range(len(names)), key=lambda i: int(matches[i][0]))
    readings = dict(_readings(matches, [stated] if stated else list(ORDERS)))
    # No tool is in use for years, so 27.02.26 next to 02.03.26 is not 2027 next to 2002.
    likely = [moments for moments in readings.values() if (max(moments) - min(moments)).days < 366]
    orders = {tuple(sorted(range(len(names)), key=its.__getitem__)) for its in likely or readings.values()}
    if len(orders) > 1 or (stated and not orders):
        cause = f"do not fit the order {stated}" if stated else "can be read in several orders"
        raise InputError(f"the dates in names such as {names[0]} {cause}; give --date-order dmy, mdy or ymd")
    return list(orders.pop()) if orders else None


def undated(names: list[str]) -> list[str]:
    """The names without their dates and times, whose numbers count no passes."""
    names = list(map(_plain, names))
    pattern = _SHORT if not any(map(STAMP.search, names)) and _short_dates(names) else STAMP
    return [pattern.sub(_unless_counter, name) for name in names]


def _plain(name: str) -> str:
    """With 27th Feb as 27 Feb, 2026年2月27日 as 2026-2-27, and the date before the time."""
    name = re.sub(rf"(?i)(?<=\d)(?:st|nd|rd|th)(?={_GAP}(?:{_MONTH}|{_YEAR}))", "", name)
    name = re.sub(r"(\d+)[年년] ?(\d+)[月월] ?(\d+)[日일]", r"\1-\2-\3", name)
    return _TIME_FIRST.sub(r"\2_\1", name)


def _in_each(pattern: re.Pattern[str], names: list[str]) -> list[re.Match[str]]:
    matches = list(filter(None, map(pattern.search, names)))
    return matches if len(matches) == len(names) else []


def _short_dates(names: list[str]) -> list[re.Match[str]]:
    """27.02. is a date. 270226 is one if it changes, and 27-02 unless it may be tool 27's second pass."""
    matches = _in_each(_SHORT, names)
    dates = [match["date"] for match in matches]
    if all("." in date for date in dates):
        return matches
    if all(date.startswith("00") for date in dates):
        return []
    if not dates[0].isdigit():
        fewest, most = sorted((len({date[:2] for date in dates}), len({date[3:] for date in dates})))
        if fewest == 1 or most < len(dates):
            return []
    for order, moments in _readings(matches, list(ORDERS)):
        pauses = [later - earlier for earlier, later in pairwise(sorted(moments))]
        if any(pauses) and max(pauses).days < 15 and (order != "hms" or all(pauses)):
            return matches
    return []


def _unless_counter(match: re.Match[str]) -> str:
    """In 2026-03-01_0175, what follows the date is no time of day."""
    time = re.fullmatch(_TIME, match["time"] or "", re.IGNORECASE)
    return f"_{match['time']}" if time and (int(time[1]) > 23 or int(time[2]) > 59) else ""


def _readings(matches: list[re.Match[str]], orders: list[str]) -> Iterator[tuple[str, list[datetime]]]:
    for order in orders:
        with suppress(ValueError):
            yield order, [_moment(match, order) for match in matches]
    if "ymd" in orders and not any(match["time"] for match in matches):
        with suppress(ValueError, TypeError):  # 08-15-30 may be a time of day
            times = [datetime.strptime("-".join(re.findall(r"\d\d", m["date"])), "%H-%M-%S") for m in matches]
            is_night = not any(6 <= time.hour < 18 for time in times)
            yield "hms", [time + timedelta(days=is_night and time.hour < 6) for time in times]


def _moment(match: re.Match[str], order: str) -> datetime:
    """Raises ValueError if the date cannot be in this order. A month's name or a full year overrules it."""
    text = match["date"] or ""
    word = re.sub(r"[\W\d_]", "", text).lower()
    month = next((i for i, names in enumerate(_MONTHS, 1) if re.fullmatch(names, word)), None)
    if text.isdigit():
        is_iso = re.fullmatch(rf"{_YEAR}[01]\d[0-3]\d", text) and int(text[4:6]) <= 12
        text = f"{text[:4]} {text[4:6]} {text[6:]}" if is_iso else f"{text[:2]} {text[2:4]} {text[4:]}"
    numbers = re.findall(r"\d+", text)
    if numbers and len(numbers[0]) == 4:
        order = "ymd"
    elif month:
        order = "dmy"
    fields = order.replace("m", "") if month else order
    fields = fields.replace("y", "") if len(numbers) < len(fields) and order != "ymd" else fields
    parts = {"y": 2000, "m": month or 0} | dict(zip(fields, map(int, numbers), strict=True))
    hour = minute = second = fraction = 0
    if (
        time := re.fullmatch(_TIME, match["time"] or "", re.IGNORECASE)
        if not _unless_counter(match)
        else None
    ):
        hour, minute, second = (int(part or 0) for part in time.groups()[:3])
        fraction = int((time[4] or "").ljust(6, "0"))
        hour = hour % 12 + 12 * (time[5].lower() == "p") if time[5] else hour
    year = parts["y"] + 2000 * (parts["y"] < 100)
    return datetime(year, parts["m"], parts["d"], hour, minute, second, fraction)
