"""Reads a controller's past from a file, a line at a time: an MTConnect adapter's log, or a table of tags."""

import csv
import gzip
import io
import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from edgewear.errors import InputError
from edgewear.readers.text.decoding import HEAD_BYTES, Text
from edgewear.signals.names import listed
from edgewear_runtime.errors import Refusal
from edgewear_runtime.mqtt import topics
from edgewear_runtime.sources import mapper, tags
from edgewear_runtime.sources.mtconnect import devices
from edgewear_runtime.sources.tags import Reading

MOST_LINE = 1 << 20  # characters
Row = tuple[int, str, Any, dict[str, Any]]  # the line's number, its machine, its time and its tags


def read_log(
    path: str | Path,
    devices_file: str | Path | None = None,
    machine: str | None = None,
    refuse: Callable[[Refusal], None] = lambda refusal: None,
    as_written: bool = False,
) -> Iterator[Reading]:
    """The file's readings in order, tidied unless `as_written`. It may be gzipped.

    A line that makes no sense goes to `refuse`.
    """
    path = Path(path)
    lines = _lines(path)
    if devices_file:
        rows = _adapter_rows(lines, _device(Path(devices_file), machine))
    else:
        rows = _table_rows(lines, path, machine, refuse)
    time, refused, read = None, list[Refusal](), False
    signals: dict[str, set[str]] = defaultdict(set)
    for line, name, stamp, raw in rows:
        given = tags.time_of(stamp, refused)
        time = time if given is None else given
        if time is not None and not refused:
            yield Reading(name, time, raw if as_written else tags.tidy(raw, signals[name], refused))
            read = True
        while refused:
            refuse(Refusal(refused[0].kind, f"line {line}: {refused.pop(0)}"))
    if not read:
        what = "names an item of that machine" if devices_file else "has a time in ISO 8601 or in seconds"
        raise InputError(f"{path}: no line {f'of machine {machine} ' if machine else ''}{what}")


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open("rb") as file:
            data: Any = gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file  # noqa: SIM115
            data = io.BufferedReader(data, 2 * HEAD_BYTES)
            # Latin-1 takes any byte, so a program's comment in some other script cannot cost the log.
            text = io.TextIOWrapper(data, Text(data.peek(), path, "latin_1").codec, "replace")
            while line := text.readline(MOST_LINE):
                if len(line) == MOST_LINE:
                    raise InputError(f"{path}: a line is over the limit of {MOST_LINE} characters")
                yield line
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: is a damaged gzip file ({error})") from error


def _device(path: Path, machine: str | None) -> devices.Device:
    try:
        with path.open("rb") as file:
            found = devices.find_devices(devices.parse_xml(file.read(devices.MOST_BYTES + 1)))
    except Refusal as refusal:
        raise InputError(f"{path}: {refusal}") from refusal
    fitting = [each for each in found if machine in (None, each.machine, *each.names)]
    fitting = fitting or [each for each in found if each.machine.lower() == str(machine).lower()]
    if len(fitting) == 1:
        return fitting[0]
    if not found:
        raise InputError(f"{path}: has no device that reports its tool or its execution")
    names = listed([each.machine for each in found], 12)
    raise InputError(f"{path}: give --machine with the one whose log this is: {names}")


def _adapter_rows(lines: Iterator[str], device: devices.Device) -> Iterator[Row]:
    """Lines of time|key|value|key|value. An adapter's key is an item's source, name or id."""
    known: dict[str, str] = {}
    for tag, item in device.items.items():
        for key in filter(None, (item.get("id"), item.get("name"), (item.findtext("Source") or "").strip())):
            known |= {prefix + key: tag for prefix in ("", *(f"{name}:" for name in device.names))}
    for number, line in enumerate(lines, 1):
        fields = line.split("|")
        if len(fields) == 3:  # nearly all, so they go a faster way
            if fields[1] in known:
                yield number, device.machine, fields[0], {known[fields[1]]: fields[2].strip()}
        elif raw := {
            known[k]: v.strip() for k, v in zip(fields[1::2], fields[2::2], strict=False) if k in known
        }:
            yield number, device.machine, fields[0].partition("@")[0], raw


def _table_rows(
    lines: Iterator[str], path: Path, machine: str | None, refuse: Callable[[Refusal], None]
) -> Iterator[Row]:
    """A column for each tag, or the columns `tag` and `value`, or a JSON object a line."""
    head = list(itertools.islice(lines, 20))
    lines = itertools.chain(head, lines)
    first = next((line for line in head if line.strip()), "")
    records = _objects(lines, refuse) if first.lstrip().startswith("{") else _cells(lines, head, path)
    stem = path.name.partition(".")[0]
    unnamed = machine or (stem if topics.NAME.fullmatch(stem) else "machine")
    for number, record in records:
        name = str(record.pop("machine", None) or unnamed).strip()
        stamp = tags.take_time(record)
        if "tag" in record:
            record = {str(record["tag"]): record.get("value", "")}
        if not topics.NAME.fullmatch(name):
            refuse(Refusal("bad_name", f"line {number}: {name[:200]!r} cannot name a machine"))
        elif machine in (None, name):
            yield number, name, stamp, record


def _objects(lines: Iterator[str], refuse: Callable[[Refusal], None]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        try:
            record = mapper.document(line.encode()) if line.strip() else {}
        except Refusal:
            record = None
        if not isinstance(record, dict):
            refuse(Refusal("malformed_value", f"line {number}: it is not a JSON object"))
        elif record:
            yield number, record


def _cells(lines: Iterator[str], head: list[str], path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """An empty cell means that the value has not changed."""
    for skipped, line in enumerate(head):
        separator = max(",;\t|", key=line.count)
        names = [name.strip(' "\r\n').lower() for name in line.split(separator)]
        if tags.take_time(dict.fromkeys(names, True)) and len(names) > 1:
            reader = csv.reader(
                itertools.islice(lines, skipped + 1, None), delimiter=separator, skipinitialspace=True
            )
            break
    else:
        if any(line.count("|") > 1 for line in head):
            raise InputError(
                f"{path}: an MTConnect adapter's log needs its agent's device file: give --devices"
            )
        raise InputError(
            f"{path}: needs a row of names with `time` among them, or a JSON object on each line"
        )
    decimal_comma = separator != "," and any(re.search(r"\d,(?!\d{3}\b)\d", line) for line in head)
    marks = r"[.\s]" if decimal_comma else r"\s" if separator == ";" else r"[,\s]"
    grouped = re.compile(rf"-?[1-9]\d{{0,2}}({marks}\d{{3}})+([.,]\d+)?").fullmatch  # in thousands
    try:
        for cells in reader:
            cells = [re.sub(marks, "", cell) if len(cell) > 4 and grouped(cell) else cell for cell in cells]
            number = skipped + 1 + reader.line_num
            if any(cell.strip() for cell in cells[len(names) :]):
                raise InputError(
                    f"{path}, line {number}: has {len(cells)} cells, but there are {len(names)} names"
                )
            if record := {
                name: cell for name, cell in zip(names, cells, strict=False) if name and cell.strip()
            }:
                yield number, record
    except csv.Error as error:
        raise InputError(
            f"{path}, line {skipped + 1 + reader.line_num}: is not a row of a table ({error})"
        ) from error
