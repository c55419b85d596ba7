"""Starts the reference gateway and its peers in front of one upstream, with no outside traffic."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from load import MODEL, PEERS, Subject, free_port, started

KEY = "sk-benchmark-client"
_AUTHORIZED = {"Authorization": f"Bearer {KEY}"}
_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}  # Cached, as in an ordinary install.
_LITELLM_OFFLINE = (
    "LITELLM_LOCAL_MODEL_COST_MAP",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS",
    "LITELLM_LOCAL_BLOG_POSTS",
    "LITELLM_LOCAL_POLICY_TEMPLATES",
    "LITELLM_TELEMETRY_DISABLED",
)


@contextmanager
def _written(name: str, text: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_text(text)
        yield path


def _url(port: int) -> str:
    return f"http://127.0.0.1:{port}/v1/responses"


@contextmanager
def hopspec(upstream: str, channel: str = "native_passthrough = true") -> Iterator[Subject]:
    """With the ledger, prices and the request log on. `channel` is more TOML for the channel."""
    port = free_port()
    config = f"""
        listen = "127.0.0.1:{port}"
        keys = [{{ name = "benchmark", key = "{KEY}" }}]
        [[channels]]
        name = "primary"
        base_url = "{upstream}"
        key = "upstream-key"
        {channel}
        [[groups]]
        model = "{MODEL}"
        members = [{{ channel = "primary", model = "real-model", price = {{ input = 2, output = 8 }} }}]
    """
    with (
        _written("gateway.toml", config) as path,
        started([sys.executable, "-m", "hopspec_gateway", "serve", "--config", path], port, _BYTECODE) as pid,
    ):
        yield Subject("hopspec", pid, _url(port), _AUTHORIZED)


@contextmanager
def litellm(upstream: str, model: str = "openai/real-model") -> Iterator[Subject]:
    port = free_port()
    params = {"model": model, "api_base": upstream, "api_key": "upstream-key"}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": params}],
        "general_settings": {"master_key": KEY},
    }
    program = shutil.which("litellm") or PEERS / "litellm/bin/litellm"
    with (
        _written("litellm.yaml", json.dumps(config)) as path,
        started(
            [program, "--config", path, "--host", "127.0.0.1", "--port", str(port)],
            port,
            dict.fromkeys(_LITELLM_OFFLINE, "True"),
        ) as pid,
    ):
        yield Subject("litellm", pid, _url(port), _AUTHORIZED)


@contextmanager
def portkey(upstream: str) -> Iterator[Subject]:
    port = free_port()
    script = PEERS / "node/node_modules/@portkey-ai/gateway/build/start-server.js"
    route = {
        "provider": "openai",
        "api_key": "upstream-key",
        "custom_host": upstream,
        "override_params": {"model": "real-model"},
    }
    with started(["node", script, f"--port={port}", "--headless"], port) as pid:
        yield Subject("portkey", pid, _url(port), {"x-portkey-config": json.dumps(route)})


@contextmanager
def nginx(upstream: str) -> Iterator[Subject]:
    """The floor: no keys, no mapping, no usage."""
    port = free_port()
    address, _, base = upstream.removeprefix("http://").partition("/")
    temporary = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    config = f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr;
        events {{}}
        http {{
            {temporary}
            access_log off; client_max_body_size 64m; client_body_buffer_size 2m;
            upstream mock {{ server {address}; keepalive 32; }}
            server {{
                listen 127.0.0.1:{port};
                location /v1/ {{
                    proxy_pass http://mock/{base}/;
                    proxy_buffering off; proxy_http_version 1.1; proxy_set_header Connection "";
                }}
            }}
        }}
    """
    with (
        _written("nginx.conf", config) as path,
        started(["nginx", "-p", path.parent, "-c", path], port) as pid,
    ):
        yield Subject("nginx", pid, _url(port))
