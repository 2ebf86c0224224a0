"""Options that say how scores are given."""

import os

import click


def _writable(ctx: click.Context, param: click.Parameter, path: str | None) -> str | None:
    """Checked now, and not after hours of training."""
    if path and not os.access(os.path.dirname(path) or ".", os.W_OK):  # noqa: PTH120 (pathlib would slow --help)
        raise click.BadParameter(f"{path}: its folder is missing or cannot be written")
    return path


report = click.option(
    "--report",
    metavar="FILE.html",
    type=click.Path(dir_okay=False),
    callback=_writable,
    help="Also write one self-contained page.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="One JSON object.")
