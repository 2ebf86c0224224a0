import click


@click.command()
@click.argument("bundle")
@click.option("--cache-dir", metavar="DIR", help="Keep TensorRT's engine here, so that it is built once.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(bundle: str, cache_dir: str | None, as_json: bool) -> None:
    """Time a bundle's network on each back end that this box has."""
    from pathlib import Path

    import msgspec

    from edgewear.backends import bench
    from edgewear.bundle import load_bundle
    from edgewear.output.console import note, table

    timings, refusals = bench(load_bundle(bundle), Path(cache_dir) if cache_dir else None)
    for refusal in refusals:
        note(refusal)
    if as_json:
        click.echo(msgspec.json.encode({name: each._asdict() for name, each in timings.items()}).decode())
    else:
        click.echo(
            table(
                ["back end", "best_us", "median_us", "p99_us"],
                [(name, *each) for name, each in timings.items()],
            )
        )
