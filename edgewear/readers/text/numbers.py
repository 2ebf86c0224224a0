"""Numbers as spreadsheets write them: with a decimal point or comma, and sometimes thousands marks."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgewear.errors import InputError
from edgewear.readers.options import advice

_NUMBER = re.compile(
    r"[-+\u2212]?(?:(?:\d{1,3}(?:[.,' \u202f]\d{3})+(?:[.,]\d+)?|\d+\.?|\d*[.,]\d+)"
    r"(?:e[-+]?\d+)?|nan|inf(?:inity)?)",
    re.IGNORECASE,
)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_OTHER = {".": ",", ",": "."}


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


@dataclass(frozen=True)
class Numbers:
    """How one table writes its numbers."""

    decimal: str = "."
    thousands: bool = False  # the other mark is known to group thousands

    @classmethod
    def of(
        cls, rows: Iterable[tuple[int, Sequence[str]]], separator: str, stated: str | None, path: Path | str
    ) -> "Numbers":
        """Judge by the numeric cells of numbered rows. `stated` settles only what they leave open."""
        doubtful: dict[int, tuple[int, str]] = {}
        bare = set()
        for line, cells in rows:
            for column, cell in enumerate(cells):
                if _MAYBE_THOUSANDS.fullmatch(cell):
                    doubtful.setdefault(column, (line, cell))
                elif is_number(cell) and (marks := re.findall("[.,]", cell)):
                    decimal = _OTHER[marks[0]] if len(marks) > 1 and len(set(marks)) == 1 else marks[-1]
                    return cls(decimal, len(marks) > 1 or stated == decimal)
                elif cell:
                    bare.add(column)
        for column, (line, cell) in doubtful.items():
            mark = cell[-4]
            if stated and (separator, mark) != (",", "."):
                return cls(stated, True)
            if column in bare and mark != ("," if separator == ";" else "."):
                raise InputError(
                    f"{path}, line {line}: the {mark!r} in {cell} may be a decimal mark or mark thousands; "
                    + advice("decimal", ", or --decimal .")
                )
        return cls(next(iter(doubtful.values()))[1][-4] if doubtful else ".")

    def parse(self, cell: str) -> float:
        """Raises ValueError, whose text completes "`cell` is ..."."""
        other = _OTHER[self.decimal]
        if other not in cell and "_" not in cell:
            try:
                return float(cell.replace(",", "."))
            except ValueError:
                pass
        text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
        marks = f"[ '{other}]" if self.thousands or self.decimal in text else "[ ']"
        if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:{marks}\d{{3}})+(?:[{self.decimal}]\d+)?", text):
            text = re.sub(marks, "", text)
        if not is_number(text):
            raise ValueError("not a number")
        if other in text or text.count(self.decimal) > 1:
            thousands = f"; if its {other!r} marks thousands, {advice('decimal', self.decimal)}"
            raise ValueError(f"not a number with the decimal mark {self.decimal!r} of the rest{thousands}")
        return float(text.replace(",", "."))
