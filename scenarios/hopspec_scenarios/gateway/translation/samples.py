"""The tools, calls and pictures that the scenarios share."""

from hopspec_scenarios.gateway.translation.dialects.model import Call, Text, Tool
from hopspec_wire.jsontext import Json


def takes(name: str, **more: str) -> Json:
    properties = {name: {"type": "string", **more}}
    return {"type": "object", "properties": properties, "required": [name], "additionalProperties": False}


QUESTION = Text("What is the weather in Oslo and in Lima?")
WEATHER = Tool("get_weather", "Gives the weather in a city.", takes("city"))
CLOCK = Tool("get_time", "Gives the time of day.", {"type": "object", "properties": {}})
OSLO = Call("call_oslo1", "get_weather", '{"city": "Oslo \\"sentrum\\" \\u00f8"}')
LIMA = Call("call_lima2", "get_weather", '{"city": "Lima, Perú"}')
RED_PIXEL = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
