"""`fhe-accel psi`."""

import typer

from . import local, parties

app = typer.Typer(help="Private set intersection.", no_args_is_help=True)
for _command in (
    local.local,
    parties.prepare,
    parties.update,
    parties.serve,
    parties.query,
    parties.plan,
):
    app.command()(_command)
