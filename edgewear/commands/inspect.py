import click


@click.command()
@click.argument("bundle")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(bundle: str, as_json: bool) -> None:
    """Show a bundle's inputs, limits, scores and provenance."""
    import msgspec

    from edgewear.bundle import load_bundle
    from edgewear.describe import describe, facts

    loaded = load_bundle(bundle)
    click.echo(msgspec.json.encode(facts(loaded)).decode() if as_json else describe(loaded))
