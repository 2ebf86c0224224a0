"""From the history of one or many states to a ruling for each tool type, and a bundle for each winner."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from edgewear import parallel
from edgewear.bundle import Bundle
from edgewear.errors import InputError
from edgewear.signals.names import natural_key
from edgewear_retrain.case import Case, Ruling, case_of, fingerprint, telling
from edgewear_runtime.datasets.recorder import folder_name
from edgewear_runtime.history.records import Filed, all_lives
from edgewear_runtime.state.promotions import Promotions
from edgewear_runtime.tools.migration import reading
from edgewear_runtime.tools.promoting import promote
from edgewear_runtime.tools.tool import utc_now

TRIED = "tried.json"
Tried = dict[
    str, tuple[str, Ruling]
]  # by type: the fingerprint of the lives last trained on, and the outcome


def retrain(
    sources: Sequence[str | Path],
    output: str | Path | None = None,
    dry_run: bool = False,
    again: bool = False,
    types: Sequence[str] = (),
    scheduler: str | None = None,
) -> list[Ruling]:
    """Promote each winner in the state folders that have its type, and write it to `output`, if given.

    A backup cannot take a bundle, so with one among the sources `output` is by default the working folder.
    """
    paths = list(map(Path, sources))
    output = Path(output) if output else Path() if any(path.is_file() for path in paths) else None
    states = [path for path in paths if path.is_dir()]
    # Only a state remembers what was tried: a winner from a backup has yet to be handed over.
    memos = {state: _tried(state) for state in states}
    rulings: dict[str, Ruling] = {}
    cases: list[tuple[Case, str, list[Path]]] = []
    with reading(paths) as found:
        promoted = {id(records): records.promoted() for records in found}
        lives: defaultdict[str, list[Filed]] = defaultdict(list)
        for kept in all_lives(found, running=True):
            lives[kept.life.type].append(kept)
        if unknown := [name for name in types if name not in lives]:
            raise InputError(f"the history has no type {unknown[0]!r}; `edgewear history` lists them")
        for name in types or lives:
            homes = [each.path for each in found if any(name == setup.type for setup in each.setups.values())]
            mark = fingerprint(chosen := telling(lives[name]))
            tried = [memos.get(home, {}).get(name) for home in homes]
            if not again and tried and (last := tried[0]) and all(each and each[0] == mark for each in tried):
                since = (
                    f"{last[1].model} was trained." if last[1].model else f"the last time. {last[1].reason}"
                )
                reason = f"No new measured or worn life since {since}"
                rulings[name] = msgspec.structs.replace(last[1], outcome="unchanged", reason=reason)
                continue
            try:
                cases.append(
                    (case_of(name, chosen, promoted), mark, [home for home in homes if home in memos])
                )
            except InputError as missing:
                rulings[name] = Ruling(
                    name, "waiting", f"{str(missing)[0].upper()}{str(missing)[1:]}.", len(chosen)
                )
    if cases:
        from edgewear_retrain.contest import contest

        results, now = parallel.run(contest, [case for case, *_ in cases], "types", scheduler), utc_now()
        for (case, mark, homes), result in zip(cases, results, strict=True):
            ruling = result.ruling
            if not dry_run:
                ruling = _hand_over(ruling, result.bundle, homes, output, now) if result.bundle else ruling
                for home in homes:
                    _remember(home, mark, ruling)
            rulings[case.type] = ruling
    return [rulings[name] for name in sorted(rulings, key=natural_key)]


def _hand_over(ruling: Ruling, bundle: Bundle, homes: list[Path], output: Path | None, time: str) -> Ruling:
    if output:
        output.mkdir(parents=True, exist_ok=True)
        bundle.save(path := output / f"{folder_name(ruling.type.replace('/', '-'))}-{bundle.id}.bundle")
        ruling = msgspec.structs.replace(ruling, reason=f"{ruling.reason} Wrote {path}.")
    for home in homes:
        promote(home, bundle, ruling.type, time)
    return msgspec.structs.replace(ruling, outcome="promoted") if homes else ruling


def _tried(state_dir: Path) -> Tried:
    with suppress(FileNotFoundError, msgspec.MsgspecError):  # without it, the work is only done again
        return msgspec.json.decode((Promotions(state_dir).folder / TRIED).read_bytes(), type=Tried)
    return {}


def _remember(state_dir: Path, mark: str, ruling: Ruling) -> None:
    with (promotions := Promotions(state_dir)).locked():
        promotions.save(TRIED, msgspec.json.encode(_tried(state_dir) | {ruling.type: (mark, ruling)}))
