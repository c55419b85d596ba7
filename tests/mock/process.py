"""The `hopspec` command as a server process."""

import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def running(*arguments):
    """A `hopspec` server. It yields the process and the URL that it printed."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "hopspec", *arguments, "--port", "0"], **pipes) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()
