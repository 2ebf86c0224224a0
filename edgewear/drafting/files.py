"""Which tool and pass each recording is, going by its folder and its name."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from edgewear.drafting.dates import STAMP, in_time_order, undated
from edgewear.drafting.words import PASS, TOOL_NAME
from edgewear.errors import InputError
from edgewear.signals.names import Spellings, name_key

_PASS = re.compile(rf"(?:{PASS}|(?<![^\W\d_])p)[ _#-]*(\d+)", re.IGNORECASE)
_QUANTITY = re.compile(r"(?i)(?:\d+ ?(?:k?hz|rpm)|\d+[.,]\d+ ?(?:k?hz|mm|um|µm))(?![^\W\d_])")
# What a program adds to a name that is in use.
_COPY = re.compile(r"(.*?)(?:[ _-]*\((\d+)\)|[ ._-]+(\d+)|(?<!\d)(\d+))")
_PERIOD = re.compile(r"(?i)(?:day|tag|jour|shift|schicht|session|week|woche|kw)[ _-]*\d+")


@dataclass
class Listed:
    """A row of passes.csv in the making."""

    file: Path | None  # relative to the folder; None in a feature table
    tool: str
    number: int | None  # None until something says where it belongs
    cells: dict[str, object] = field(default_factory=dict)  # from the wear sheet
    doubt: str = ""  # why the number in its name is not believed

    def __str__(self) -> str:
        return self.file.as_posix() if self.file else f"pass {self.number} of {self.tool}"


def identify(
    files: list[Path], folder_name: str, date_order: str | None = None
) -> tuple[list[Listed], list[str]]:
    """`files` are relative and in natural order. Also returns notes on what was assumed or left out."""
    by_folder, notes = defaultdict(list), []
    alone = len({file.parent for file in files}) == len(files)
    for file in files:
        parent = file.parent  # as in T1/cut3/data.csv, a folder may stand for one pass
        if _PASS.fullmatch(parent.name) and TOOL_NAME.fullmatch(stem(file)):  # cut3/T1.csv
            by_folder[parent.parent / stem(file)].append((file, parent.name))
            continue
        is_pass = alone and (
            _PASS.fullmatch(parent.name) or (len(parent.parts) > 1 and not _names_tool(parent.name))
        )
        by_folder[parent.parent if is_pass else parent].append((file, parent.name if is_pass else stem(file)))
    # A level that every recording shares, such as raw/, names no tool.
    shared = set.intersection(*(set(parent.parts) for parent in by_folder)) if len(by_folder) > 1 else set()

    lives: dict[str, list[Listed]] = {}
    spell = Spellings()
    for parent, its_files in by_folder.items():
        stems = _with_first_numbered([name for _, name in its_files])
        if stems != [name for _, name in its_files]:
            notes.append(f"{parent}: the file with no number is taken for the first, and the rest follow it")
        elif 2 * sum(map(_has_digit, stems)) > len(stems):
            notes += [
                f"{file}: was not taken for a recording" for file, name in its_files if not _has_digit(name)
            ]
            its_files, stems = (
                [each for each in its_files if _has_digit(each[1])],
                list(filter(_has_digit, stems)),
            )
        named = _read_names(stems)
        # One tool may go on from one day's folder to the next.
        undated_path = Path(re.sub(r"(?:^|(?<=/))20\d\d/\d\d?(?:/\d\d?)?(?:/|$)", "", parent.as_posix()))
        levels = [part for part in dict.fromkeys(undated_path.parts) if not _is_period(part)]
        place = [part for part in levels if part not in shared] or levels[-1:]
        several = len({name_key(tool) for tool, _ in named}) > 1
        for (file, _), (tool, number) in zip(its_files, named, strict=True):
            if TOOL_NAME.fullmatch(tool) and (
                not place or STAMP.search(parent.name) or _is_period(parent.name)
            ):
                parts = [tool]
            else:
                parts = [*place * (len(by_folder) > 1), tool] if several else place or [parent.name or tool]
            name = spell("-".join(filter(None, parts)) or folder_name)
            lives.setdefault(name, []).append(Listed(file, name, number))
    for tool, life in lives.items():
        if _put_in_order(life, date_order):
            notes.append(f"{tool}: the names give no pass numbers, so its files are numbered in order")
    return [each for life in lives.values() for each in sorted(life, key=lambda e: e.number or 0)], notes


def runs_on(life: list[Listed], passes: list[Listed]) -> bool:
    """Whether a tool's numbers go on from another's, as a recorder's counter does."""
    first = min((each.number for each in life if each.number is not None), default=0)
    before = {each.tool for each in passes if each.number == first - 1}
    return first > 2 and bool(before - {each.tool for each in passes if (each.number or 0) >= first})


def stem(file: Path) -> str:
    return Path(re.sub(r"(?i)\.gz$", "", file.name)).stem


def _has_digit(name: str) -> bool:
    return any(map(str.isdigit, name))


def _is_period(name: str) -> bool:
    return bool(STAMP.fullmatch(name) or _PERIOD.fullmatch(name))


def _names_tool(name: str) -> bool:
    return not (STAMP.fullmatch(name) or name.isdigit())


def _put_in_order(life: list[Listed], date_order: str | None) -> bool:
    """Number a life's files by their dates or letters, unless their own numbers serve. True if it did."""
    names = [each.file.with_name(stem(each.file)).as_posix() for each in life if each.file]
    is_numbered = len({each.number for each in life} - {None}) == len(life)
    if len(life) == 1:
        life[0].number = 1 if life[0].number is None else life[0].number
        return False
    is_marked = is_numbered and all(map(_PASS.search, undated(names)))
    try:  # the date nearest to the file counts, where its folder has one too
        own = [name.rpartition("/")[2] for name in names]
        order = in_time_order(own, date_order) or in_time_order(names, date_order)
    except InputError:
        if is_marked:
            return False
        raise
    if is_numbered and order in (None, sorted(range(len(life)), key=lambda i: life[i].number or 0)):
        return False
    if is_marked:
        for each in life:
            each.doubt = "its tool's files stand in one order by their numbers, and in another by their dates"
        return False
    if order and len(set(undated(names))) > 1 and any(each.number is None for each in life):
        stamps = {tuple(match[0] for match in STAMP.finditer(name)) for name in names}
        order = order if len(stamps) == len(life) or stamps == {()} else None  # words share a date
    if order is None and len({re.sub(r"(?i)(?<![a-z])[a-z]$", "", name) for name in names}) == 1:
        order = list(range(len(life)))  # a, b, c
    for number, i in enumerate(order or (), 1):
        life[i].number = number
    return bool(order)


def _with_first_numbered(stems: list[str]) -> list[str]:
    """`cut`, `cut (2)`, `cut (3)` and `test`, `test_1`, `test_2` count from the name with no number."""
    present = set(stems)
    families: dict[str, dict[str, int]] = defaultdict(dict)
    for each in stems:
        if (match := _COPY.fullmatch(each)) and match[1] in present:
            families[match[1]][each] = int(match[2] or match[3] or match[4])
    members = {name for first, family in families.items() for name in (first, *family)}
    if any(_has_digit(each) and each not in members for each in stems):
        families = {
            first: its for first, its in families.items() if not _has_digit(first)
        }  # cut2 (2) is a retake
    renamed: dict[str, str] = {}
    for first, family in families.items():
        shift = max(2 - min(family.values()), 0)
        renamed |= {name: f"{first}_{n + shift}" for name, n in family.items()} | {first: f"{first}_1"}
    return [renamed.get(each, each) for each in stems]


def _read_names(stems: list[str]) -> list[tuple[str, int | None]]:
    """The tool, which may be empty, and the pass number in each name of one folder."""
    stems = [_QUANTITY.sub("", each) if not _PASS.search(each) else each for each in undated(stems)]
    tools = [TOOL_NAME.search(each) for each in stems]
    if all(tools) and len({name_key(tool[0]) for tool in tools if tool}) < len(stems):
        rests = [TOOL_NAME.sub("", each, count=1) for each in stems]
        return [(tool[0], number) for tool, (_, number) in zip(tools, _numbered(rests), strict=True) if tool]
    if len(set(stems)) < len(stems) and not any(map(_has_digit, stems)):  # a tool's name and a date
        return [(each.strip(" _-."), None) for each in stems]
    named = _numbered(stems)
    if len({name_key(before) for before, _ in named}) == len(stems) > 2:  # no tool has one pass only
        return [("", number) for _, number in named]
    return named


def _numbered(stems: list[str]) -> list[tuple[str, int | None]]:
    """The pass number is marked as one, or else is the number that counts best. With it, the text before."""
    found = [_PASS.search(each) for each in stems]
    marked = Counter((match.string[: match.start()], match[1]) for match in found if match)
    if not all(found) or 2 * len(marked) <= len(stems):
        numbers = [list(re.finditer(r"(\d+)", each)) for each in stems]
        from_the_end = zip(*(its[::-1] for its in numbers), strict=False)
        found = [
            *max([*from_the_end, *zip(*numbers, strict=False)], key=_counts_up, default=[None] * len(stems))
        ]
    # In 1.1, 1.2, 2.1 the passes stand after the point. In 0.25, 0.5, 1 they do not.
    fractions = [int(m[1]) for m in found if m and re.search(r"\d[.,]$", m.string[: m.start(1)])]
    if fractions and (len(fractions) < len(stems) or min(fractions) != 1):
        found = [None] * len(stems)
    return [
        (match.string[: match.start()].strip(" _-."), int(match[1])) if match else ("", None)
        for match in found
    ]


def _counts_up(column: tuple[re.Match[str], ...]) -> tuple[bool, bool]:
    """Whether a number changes, and does so after the same text or from a low start, unlike a feed."""
    values, before = {int(match[1]) for match in column}, {match.string[: match.start()] for match in column}
    return len(values) > 1, len(before) < len(column) or max(values) <= 10 * len(values)
