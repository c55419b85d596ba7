"""`hopspec init`"""

import shlex
from pathlib import Path

import click

from hopspec.errors import UsageError

_STARTER = Path(__file__).parent / "starter.toml"


@click.command("init")
@click.argument("file", type=click.Path(path_type=Path), default="hopspec.toml")
def command(file: Path) -> None:
    """Write a working target file to edit (default: hopspec.toml)."""
    file = file / "hopspec.toml" if file.is_dir() else file
    try:
        with file.open("xb") as output:
            output.write(_STARTER.read_bytes())
    except FileExistsError:
        raise UsageError(f"{file} exists already; name another file") from None
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None
    click.echo(f"Wrote {file}. It starts the reference gateway until you change `command` and `[files]`.")
    click.echo(f"Run it: {shlex.join(['hopspec', 'check', str(file)])}")
