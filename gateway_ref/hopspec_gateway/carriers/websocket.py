"""A Responses upstream that is reached over a WebSocket."""

from dataclasses import dataclass

from hopspec_gateway.carriers.base import Attempt
from hopspec_gateway.carriers.native import Native
from hopspec_gateway.reply import Reply
from hopspec_wire import items


@dataclass(slots=True)
class SocketTurn:
    warm_up: bool


class WebSocket(Native):
    pass


def warm_up(attempt: Attempt) -> Reply:
    attempt.record["local"] = True
    return Reply.of_json(items.response(items.new_id("resp"), attempt.call.model, status="completed"))
