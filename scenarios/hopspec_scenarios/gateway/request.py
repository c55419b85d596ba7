"""Request fidelity. The general two-sided diff does the comparing; these choose what to send."""

from hopspec import Hop, scenario
from hopspec.checks.request import FIELDS_KEPT, ITEMS_KEPT, MODEL_MAPPED
from hopspec_wire.jsontext import dumps


@scenario("request/unknown-fields", FIELDS_KEPT)
async def unknown_fields(hop: Hop) -> None:
    """Fields that no schema lists today arrive with their values."""
    await hop.send(
        hop.turn(service_tier="flex", future_option={"depth": 2, "tags": ["a", None], "on": False})
    )


@scenario("request/model-mapped", MODEL_MAPPED)
async def model_mapped(hop: Hop) -> None:
    """Only the top-level `model` changes, although the same name comes earlier, in text and nested."""
    body = {
        "metadata": {"model": hop.model},
        **hop.turn(f'Is "model":"{hop.model}" right?'),
        "model": hop.model,
    }
    await hop.send(dumps(body))


@scenario("request/unknown-item", ITEMS_KEPT)
async def unknown_item(hop: Hop) -> None:
    """An input item of a type that does not exist yet arrives in its place."""
    await hop.send(hop.turn("First.", {"type": "future_item", "payload": {"steps": [1, 2]}}, "Second."))
