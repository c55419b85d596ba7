"""How each campaign draws its cases. Run as a program, it prints the sample that `check` plays."""

import sys

from hypothesis import strategies as st

from hopspec import strategies
from hopspec.fuzzing.case import EVENTS, Case, Failure
from hopspec.fuzzing.search import sample
from hopspec_wire.jsontext import dumps

_STREAM = st.sampled_from([True, False])
_POSITIONS = st.integers(1, EVENTS)
_SPLITS = st.lists(st.integers(1, 250) | st.integers(1, 1500), max_size=6, unique=True).map(sorted)
_FAILURES = st.builds(Failure, status=st.sampled_from([500, 503, 429, 400])) | st.builds(
    Failure,
    event=st.none() | _POSITIONS,
    inside=st.booleans(),
    how=st.sampled_from(["reset", "close", "end"]),
)
CAMPAIGNS = {
    "fuzz/request": st.builds(
        Case,
        stream=_STREAM,
        text=strategies.texts(),
        fields=strategies.unknown_fields(),
        input=st.lists(strategies.unknown_items(), max_size=2),
        spelling=st.none() | strategies.spellings(),
        model_last=st.booleans(),
    ),
    "fuzz/reply": st.builds(
        Case,
        stream=_STREAM,
        answer=strategies.texts(),
        output=st.lists(strategies.unknown_items(), max_size=2),
        events=st.lists(st.tuples(_POSITIONS, strategies.unknown_events()), max_size=3),
        crlf=st.booleans(),
        splits=_SPLITS,
    ),
    "fuzz/failures": st.builds(
        Case,
        stream=_STREAM,
        crlf=st.booleans(),
        splits=_SPLITS,
        failures=st.lists(_FAILURES, min_size=1, max_size=2),
    ),
}

if __name__ == "__main__":
    drawn = {id: sample(CAMPAIGNS[id], seed=1, examples=30) for id in ("fuzz/request", "fuzz/reply")}
    sys.stdout.buffer.write(dumps(drawn) + b"\n")
