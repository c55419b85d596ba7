"""The one error that users are meant to see."""


class UsageError(Exception):
    """hopspec could not judge. The message names the cause; the CLI prints it and exits 2."""
