"""`fhe-accel psi`."""

import typer

from . import local

app = typer.Typer(help="Private set intersection.", no_args_is_help=True)
app.command()(local.local)


@app.callback()
def _group() -> None:
    """Private set intersection."""
