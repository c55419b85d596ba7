"""A good stream, and the means to damage it."""

import json

from hopspec_wire import items
from hopspec_wire.events import EventBuilder

TEXT = "Looking that up, café ☕."
ARGUMENTS = '{"city":"Oslo"}'
CIPHERTEXT = "gAAAAB-ciphertext"
USAGE = items.usage(120, 30, cached=64, reasoning=10)
REASONING = items.reasoning("I should look.", id="rs_1", encrypted_content=CIPHERTEXT)
MESSAGE = items.message(TEXT, id="msg_1")
CALL = items.function_call("lookup", ARGUMENTS, id="fc_1", call_id="call_1")
GONE = object()


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def good(*output, status="completed", id="resp_1", **fields):
    """The events of a response, which share no object. By default it reasons, speaks and calls."""
    builder = EventBuilder(items.response(id, "model", created_at=1_800_000_000))
    events = builder.start()
    for item in output or (REASONING, MESSAGE, CALL):
        events += builder.item(item, halves)
    return json.loads(json.dumps([*events, builder.finish(status, **{"usage": USAGE} | fields)]))


def frame(event):
    if isinstance(event, bytes):
        return event
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False, separators=(',', ':'))}\n\n".encode()


def body(events):
    return events if isinstance(events, bytes) else b"".join(map(frame, events))


def at(events, name):
    """The position of `output_item.done`, or of `output_item.done#1`, the second of that type."""
    kind, _, nth = name.partition("#")
    found = [
        n for n, event in enumerate(events) if isinstance(event, dict) and event["type"] == f"response.{kind}"
    ]
    return found[int(nth or 0)]


def renumber(events):
    for number, event in enumerate(events):
        if isinstance(event, dict):
            event["sequence_number"] = number
    return events


def drop(*names):
    events = good()
    dropped = {at(events, name) for name in names}
    return renumber([event for n, event in enumerate(events) if n not in dropped])


def insert(name, *extra, events=None):
    """Put frames before an event, or at the `end`."""
    events = events or good()
    position = len(events) if name == "end" else at(events, name)
    return renumber([*events[:position], *extra, *events[position:]])


def repeat(name):
    return insert(name, good()[at(good(), name)])


def move(name, before):
    events = good()
    return insert(before, events.pop(at(events, name)), events=events)


def find(owner, path):
    for key in filter(None, path.split(".")):
        owner = owner[int(key) if key.isdigit() else key]
    return owner


def put(owner, path, value):
    """Set a dotted path, or remove it with GONE."""
    parent, _, last = path.rpartition(".")
    owner, last = find(owner, parent), int(last) if last.isdigit() else last
    if value is GONE:
        del owner[last]
    else:
        owner[last] = value


def edit(name, path, value=GONE, events=None):
    events = events or good()
    put(events[at(events, name)], path, value)
    return events


def everywhere(field, value=GONE, *, of=None):
    """Change a field wherever it is, or only in objects whose `type` or `object` is `of`."""

    def change(found):
        if of in (found.get("type"), found.get("object")) if of else field in found:
            found[field] = value
        return {key: item for key, item in found.items() if item is not GONE}

    return json.loads(json.dumps(good()), object_hook=change)


def usage(path, value=GONE):
    return edit("completed", f"response.usage.{path}", value)


def replace(old, new, count=-1):
    whole = body(good())
    assert old in whole
    return whole.replace(old, new, count)


def paths(value, prefix=""):
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, member in members:
        yield f"{prefix}{key}"
        yield from paths(member, f"{prefix}{key}.")


def mutants():
    """Every small damage: each event lost, doubled, late or cut, and each field lost or wrong."""
    for n, event in enumerate(good()):
        name, events = f"{n} {event['type']}", good()
        yield f"drop {name}", events[:n] + events[n + 1 :]
        yield f"double {name}", events[: n + 1] + events[n:]
        yield f"cut {name}", [*events[:n], frame(event)[:-12] + b"\n\n", *events[n + 1 :]]
        if n + 1 < len(events):
            yield f"swap {name}", [*events[:n], events[n + 1], event, *events[n + 2 :]]
        for path in paths(event):
            for label, value in (("remove", GONE), ("null", None), ("number", 7), ("text", "other")):
                events = good()
                put(
                    events[n],
                    path,
                    f"{find(event, path)}x" if value == "other" and path.endswith("id") else value,
                )
                if events != good():
                    yield f"{label} {path} in {name}", events
