"""What the simulated model says."""

from hopspec_wire.jsontext import Json


def say(body: Json, history: list[Json], secret: bytes) -> str:
    return "Hello from the mock upstream."
