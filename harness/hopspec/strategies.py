"""Hypothesis strategies for what gateways and clients get wrong. Everything drawn here is legal."""

from itertools import pairwise
from typing import Any

from hypothesis import strategies as st

from hopspec.fuzzing.spelling import Spelling
from hopspec_wire.jsontext import Json

# Each of these has broken a parser, a line splitter, a normaliser or a template.
_TRAPS = [
    *"\"\\/\n\r\t\x00\x1f\x7f\x85\xa0\u2028\u2029\ufeff\ufffd\u200b<>&'%$é中😀𝒳İß",
    *(
        "e\u0301",
        "\r\n",
        "\n\n",
        "\\u0041",
        "data: ",
        "event: error",
        "[DONE]",
        '"model":"x"',
        "$1",
        "{{x}}",
        "null",
    ),
]
_FIELDS = ["future_option", "x-vendor.option", "_private", "Future", "选项", "model_hint"]
_BOUNDS = [2**31, 2**53 + 1, -(2**53) - 1, 2**63, 2**64 + 1]


def texts() -> st.SearchStrategy[str]:
    """Any Unicode text, rich in troublemakers. It holds no lone surrogate."""
    any_character = (st.integers(0, 0xD7FF) | st.integers(0xE000, 0x10FFFF)).map(chr)
    pieces = st.sampled_from(["a", " ", "word "]) | st.sampled_from(_TRAPS) | any_character
    return st.lists(pieces, max_size=12).map("".join)


def json_values() -> st.SearchStrategy[Any]:
    numbers = st.integers() | st.sampled_from(_BOUNDS) | st.integers(-9999, 9999).map(lambda n: n + 0.25)
    keys = st.sampled_from(["z", "a", "model", "type", "id", "error", "usage", "", "__proto__"]) | texts()
    return st.recursive(
        st.none() | st.booleans() | numbers | texts(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=6,
    )


def unknown_fields() -> st.SearchStrategy[Json]:
    """Keys that no schema lists, to merge into a request, an item or an event."""
    return st.dictionaries(st.sampled_from(_FIELDS), json_values(), max_size=3)


def unknown_items() -> st.SearchStrategy[Json]:
    """Input or output items of types that do not exist yet."""
    return _typed(["future_item", "vendor:future_call"])


def unknown_events() -> st.SearchStrategy[Json]:
    return _typed(["response.future.note", "response.future_call.delta", "response.completed_part"])


def _typed(types: list[str]) -> st.SearchStrategy[Json]:
    return st.builds(lambda kind, fields: {"type": kind, **fields}, st.sampled_from(types), unknown_fields())


def spellings() -> st.SearchStrategy[Spelling]:
    return st.builds(Spelling, *[st.booleans()] * len(Spelling.__struct_fields__))


def chunkings(data: bytes) -> st.SearchStrategy[list[bytes]]:
    """`data` cut at any bytes, as a network may deliver it."""
    cuts = st.sets(st.integers(0, len(data)), max_size=20).map(lambda found: sorted({0, *found, len(data)}))
    return cuts.map(lambda offsets: [data[start:end] for start, end in pairwise(offsets)])
