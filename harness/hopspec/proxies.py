"""A proxy that the environment names cannot reach the mock on loopback, and should not see test traffic."""

from collections.abc import Mapping

_LOOPBACK = "127.0.0.1,localhost"
_PROXIES = ("http_proxy", "ws_proxy", "all_proxy")


def bypass(env: Mapping[str, str]) -> dict[str, str]:
    """The variables to set. Programs differ on which spelling they read, so both get the same value."""
    hosts = env.get("no_proxy") or env.get("NO_PROXY")
    if hosts == "*" or not any(env.get(name) or env.get(name.upper()) for name in _PROXIES):
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{hosts},{_LOOPBACK}" if hosts else _LOOPBACK)
