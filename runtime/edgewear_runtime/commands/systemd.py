import click


@click.command()
@click.option("--config", default="/etc/edgewear/edgewear.toml", show_default=True, metavar="FILE")
@click.option("--gpu", is_flag=True, help='Let the service reach the GPU. Implied by backend = "tensorrt".')
@click.option("--retrain", is_flag=True, help="In its place, the timer that retrains every night.")
@click.option("--install", is_flag=True, help="Write it to /etc/systemd/system in place of printing it.")
def command(config: str, gpu: bool, retrain: bool, install: bool) -> None:
    """Print or install a systemd unit fitted to this install."""
    from edgewear.output.console import note
    from edgewear_runtime.deploy import unit

    if retrain and install:
        unit.install_retraining(config)
        click.echo(f"Wrote edgewear-retrain.timer and its service to {unit.UNIT_PATH.parent}. To start it:")
        click.echo("  systemctl daemon-reload && systemctl enable --now edgewear-retrain.timer")
    elif retrain:
        click.echo(
            "\n".join(f"# {name}\n{text}" for name, text in unit.retrain_units(config).items()), nl=False
        )
    elif install:
        unit.install(config, gpu)
        click.echo(f"Wrote {unit.UNIT_PATH}. To start it, now and at every boot:")
        click.echo("  systemctl daemon-reload && systemctl enable --now edgewear")
    else:
        click.echo(unit.unit_text(config, gpu), nl=False)
        for obstacle in unit.obstacles(config):
            note(obstacle)
