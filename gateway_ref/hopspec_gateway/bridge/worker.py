"""The process that runs validation, so that a runaway schema or grammar can be ended.

It writes one line when it is ready. Then it reads a line for each batch of checks, and writes a line for
each check that it makes: null for a pass, or the fault, which ends the batch.
"""

import resource
import signal
import sys

from hopspec_gateway.bridge.limits import OUT_OF_MEMORY
from hopspec_wire.catalog import Tool
from hopspec_wire.jsontext import dumps, loads
from hopspec_wire.validation import Invalid, check_call, check_declaration


def serve(cpu_seconds: float, memory_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    if sys.platform == "linux":  # macOS does not enforce it, and refuses to lower it.
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    _say("ready")
    for line in sys.stdin.buffer:
        for fields, value in loads(line):
            # Nothing handles SIGPROF, so it ends the process even in the middle of a regex.
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
            fault = _check(Tool(*fields), value)
            _say(fault)
            if fault:
                break
        signal.setitimer(signal.ITIMER_PROF, 0)


def _check(tool: Tool, value: str | None) -> str | None:
    try:
        if value is None:
            check_declaration(tool)
        else:
            check_call(tool, value)
    except Invalid as error:
        return str(error)
    return None


def _say(value: str | None) -> None:
    sys.stdout.buffer.write(dumps(value) + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        serve(float(sys.argv[1]), int(sys.argv[2]))
    except MemoryError:
        sys.exit(OUT_OF_MEMORY)
