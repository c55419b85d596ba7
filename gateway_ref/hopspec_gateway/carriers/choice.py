"""Picks each channel's carrier. Translation and the tool bridge are imported only where they are used."""

from hopspec_gateway.carriers.base import Carrier
from hopspec_gateway.carriers.native import Native
from hopspec_gateway.carriers.public import Public
from hopspec_gateway.carriers.websocket import WebSocket
from hopspec_gateway.config import Channel, Config


def carriers(config: Config) -> dict[str, Carrier]:
    """How each channel carries a Responses request, by the channel's name."""
    chosen = {channel.name: _carrier(channel) for channel in config.channels}
    if text_only := {
        channel.name: chosen[channel.name] for channel in config.channels if channel.tool_bridge
    }:
        from hopspec_gateway.bridge.carrier import carriers as bridged

        chosen |= bridged(config, text_only)
    return chosen


def _carrier(channel: Channel) -> Carrier:
    if channel.protocol != "responses":
        from hopspec_gateway import translation

        return translation.carrier(channel)
    if channel.websocket:
        return WebSocket()
    return Native() if channel.native_passthrough else Public()
