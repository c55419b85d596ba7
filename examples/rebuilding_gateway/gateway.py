"""A gateway written the usual way: parse the request, build a clean one, send that.

It serves everyday traffic well, and it is wrong. See what it loses:

    hopspec check examples/rebuilding_gateway/hopspec.toml -k compaction/trigger
"""

import json
import os
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, build_opener
from urllib.request import Request as UpstreamRequest

from werkzeug import Request, Response, run_simple

PLAN = json.loads(Path(os.environ["HOPSPEC_PLAN"]).read_text())
UPSTREAMS = {route["model"]: route["upstreams"][0] for route in PLAN["routes"]}
OPENER = build_opener(ProxyHandler({}))

# What the API had when this gateway was written.
ITEMS = {"message", "reasoning", "function_call", "function_call_output"}
ITEMS |= {"custom_tool_call", "custom_tool_call_output"}
FIELDS = {"input", "instructions", "stream", "store", "tools", "tool_choice", "parallel_tool_calls"}
FIELDS |= {"reasoning", "include", "text", "prompt_cache_key", "client_metadata", "max_output_tokens"}


def rebuild(body: dict, model: str) -> dict:
    clean = {"model": model} | {name: value for name, value in body.items() if name in FIELDS}
    if isinstance(clean.get("input"), list):
        clean["input"] = [item for item in clean["input"] if item.get("type", "message") in ITEMS]
    return clean


def error(status: int, message: str) -> Response:
    return Response(json.dumps({"error": {"message": message}}), status, content_type="application/json")


@Request.application
def application(request: Request) -> Response:
    if request.headers.get("Authorization", "").removeprefix("Bearer ") not in PLAN["client_keys"]:
        return error(401, "Wrong key.")
    body = request.get_json(silent=True)
    if (
        request.path != "/v1/responses"
        or not isinstance(body, dict)
        or str(body.get("model")) not in UPSTREAMS
    ):
        return error(404, "No such route or model.")
    upstream = UPSTREAMS[body["model"]]
    headers = {
        name: value for name, value in request.headers if name.startswith(("X-", "Session", "Thread", "Orig"))
    }
    headers |= {"Authorization": f"Bearer {upstream['key']}", "Content-Type": "application/json"}
    data = json.dumps(rebuild(body, upstream["model"])).encode()
    try:
        reply = OPENER.open(UpstreamRequest(f"{upstream['url']}/responses", data, headers))
    except HTTPError as refusal:
        reply = refusal
    except (URLError, ConnectionError):
        return error(502, "The upstream did not answer.")
    kept = {name: reply.headers[name] for name in ("content-type", "x-request-id") if name in reply.headers}
    return Response(iter(lambda: reply.read1(65536), b""), reply.status, kept)


if __name__ == "__main__":
    run_simple("127.0.0.1", PLAN["port"], application, threaded=True)
