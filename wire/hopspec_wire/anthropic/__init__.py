"""Anthropic Messages, to and from Responses.

Toward an upstream: `write_request`, then `StreamReader`.
Toward a client: `read_request`, then `StreamWriter`, `write_reply` or `write_error`.
"""

from hopspec_wire.anthropic.reply_in import StreamReader
from hopspec_wire.anthropic.reply_out import StreamWriter, write_error, write_reply
from hopspec_wire.anthropic.request_in import read_request
from hopspec_wire.anthropic.request_out import write_request

__all__ = ["StreamReader", "StreamWriter", "read_request", "write_error", "write_reply", "write_request"]
