import click


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--rate", type=click.FloatRange(0, min_open=True), metavar="HZ", help="The sample rate.")
@click.option("--window", default="whole", show_default=True, help="Or a range: 50000:60000, 25%:75%.")
@click.option("--wavelet", default="db3", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="One JSON line per file.")
def command(files: tuple[str, ...], rate: float | None, window: str, wavelet: str, as_json: bool) -> None:
    """Compute the 34 features of each channel of recordings."""
    import msgspec

    from edgewear.console import progress, table
    from edgewear.feature_table import file_features

    results = [file_features(file, rate, window, wavelet) for file in progress(files, "features")]
    for file, values in zip(files, results, strict=True):
        if as_json:
            click.echo(msgspec.json.encode({"file": file, "features": values}))
        else:
            click.echo(table([file, ""], values.items(), ".6g"))
