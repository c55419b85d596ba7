"""Steps from which the faulty gateways that rewrite requests and replies are made."""

import json

from tests.zoo.base import EditsRequests
from tests.zoo.legal import EditsReplies


def deep(value, change):
    """Applies `change` to every value, the innermost first."""
    if isinstance(value, dict):
        value = {key: deep(item, change) for key, item in value.items()}
    elif isinstance(value, list):
        value = [deep(item, change) for item in value]
    return change(value)


def only(value, names):
    return {key: item for key, item in value.items() if key in names}


def without(value, *names):
    return {key: item for key, item in value.items() if key not in names}


def kind_of(item):
    return item.get("type", "message")


class Rebuilds(EditsRequests):
    """Promises only meaning, which is the harder profile to catch a fault in."""

    profile = "semantic"


class EditsValues(Rebuilds):
    def value(self, value):
        return value

    def edit(self, turn, body):
        return deep(body, self.value)


class EditsInput(Rebuilds):
    def item(self, item):
        """What the upstream gets for this input item; None drops it."""
        return item

    def input(self, items):
        return [changed for item in items if (changed := self.item(item)) is not None]

    def edit(self, turn, body):
        return body | {"input": self.input(body["input"])} if isinstance(body.get("input"), list) else body


class EditsTools(Rebuilds):
    def tools(self, tools):
        return tools

    def edit(self, turn, body):
        return body | {"tools": self.tools(body["tools"])} if body.get("tools") else body


class EditsOutput(EditsReplies):
    def item(self, item):
        """What the client gets for this output item, in every view of it; None drops it."""
        return item

    def change(self, turn, value):
        response = value.get("response", value)
        if isinstance(response.get("output"), list):
            response["output"] = [item for item in map(self.item, response["output"]) if item is not None]
        return value

    def events(self, turn, event):
        if "item" in event:
            event["item"] = self.item(event["item"])
        return [] if event.get("item", True) is None else super().events(turn, event)


class EditsReplyValues(EditsReplies):
    def value(self, value):
        return value

    def change(self, turn, value):
        return deep(value, self.value)


def encoded(value):
    return json.dumps(value).encode()
