"""The vendor's routes, and the response object around whatever is said."""

import functools
from typing import TYPE_CHECKING

from hopspec_mock.journal import Request
from hopspec_mock.reply import SIMULATED, Reply
from hopspec_mock.simulator import ciphertext, model, models, search, validation
from hopspec_mock.simulator.memory import PromptCache, Store, prompt_of, tokens
from hopspec_mock.simulator.refusal import Refusal
from hopspec_mock.streams import Generation
from hopspec_wire import codings, items
from hopspec_wire.jsontext import Json, dumps

if TYPE_CHECKING:
    from hopspec_mock.answer import Content
    from hopspec_mock.upstream import Upstream

RESPONSES, COMPACT, SEARCH = "/v1/responses", "/v1/responses/compact", "/v1/alpha/search"
CHAT, MESSAGES, MODELS = "/v1/chat/completions", "/v1/messages", "/v1/models"
SCRIPTED_BY_DEFAULT = frozenset({RESPONSES, COMPACT, SEARCH, CHAT, MESSAGES})

_ECHOED = frozenset(
    "instructions max_output_tokens metadata parallel_tool_calls previous_response_id prompt_cache_key"  # noqa: SIM905
    " reasoning store temperature text tool_choice tools top_p truncation user".split()
)
_RESPONSE = items.response("", "", created_at=models.CREATED)
_CALLS = ("function_call", "custom_tool_call", "tool_search_call")
_UNREADABLE: dict[type, int] = {codings.UnknownCoding: 415, codings.TooLarge: 413}
_ENDINGS: dict[str, Json] = {
    "incomplete": {"incomplete_details": {"reason": "max_output_tokens"}},
    "failed": {"error": {"code": "server_error", "message": "The model failed to generate a response."}},
}


class Vendor:
    def __init__(self, upstream: "Upstream") -> None:
        self.upstream = upstream
        self._store = Store()
        self._cache = PromptCache()

    def knows(self, request: Request) -> bool:
        return request.path in SCRIPTED_BY_DEFAULT or request.path.startswith((MODELS, f"{RESPONSES}/"))

    def upgraded(self, request: Request, reply: Reply) -> Reply:
        """The reply, or what takes its place when the request is a WebSocket handshake."""
        if request.method != "GET" or request.path != RESPONSES or reply.status != 200:
            return reply
        if (request.header("upgrade") or "").lower() != "websocket" or not request.header(
            "sec-websocket-key"
        ):
            return reply
        if not self.upstream.websocket:
            raise Refusal("This upstream does not serve WebSocket.", "websocket_not_supported", status=426)
        return reply._with(status=101, output=(), json=SIMULATED, events=None, body=b"")

    def envelope(self, request: Request, status: int, problem: Json) -> Json:
        """An error as the protocol that was called wraps it."""
        if request.path == MESSAGES:
            from hopspec_wire.anthropic import write_error

            return write_error(status, problem)
        return problem

    def serve(self, request: Request, reply: Reply, token: str) -> "Content":
        path, method = request.path, request.method
        if path not in SCRIPTED_BY_DEFAULT:
            if reply.output:
                return self.generate(request, request.json, reply, token)
            return self._look_up(request)
        if method not in ("POST", "WS"):
            message = f"{method} is not allowed on {path}."
            raise Refusal(message, "method_not_allowed", status=405, headers={"allow": "POST"})
        if reply.validate:
            self._check_readable(request)
        if path == RESPONSES:
            return self.generate(request, request.json, reply, token)
        if path == COMPACT:
            return self._compact(request, reply, token)
        if path == SEARCH:
            return self._search(request, reply, token)
        from hopspec_mock.simulator import dialects

        return dialects.serve(self, request, reply, token)

    def _check_readable(self, request: Request) -> None:
        if problem := request.unreadable:
            status = _UNREADABLE.get(type(problem), 400)
            raise Refusal(f"The body cannot be read: {problem}.", "invalid_json", status=status)
        name, known = request.json.get("model"), self.upstream.models
        if not name or not isinstance(name, str):
            raise Refusal("Missing required parameter: 'model'.", "missing_required_parameter", "model")
        if known is not None and name not in known:
            raise Refusal(f"The model `{name}` does not exist.", "model_not_found", "model", status=404)

    def generate(self, request: Request, body: Json, reply: Reply, token: str) -> Generation:
        """`body` is the request in the Responses format, whichever protocol it came in."""
        history = self._history(request, body, reply)
        if reply.output:
            output, ending = list(reply.output), "completed"
        else:
            output, ending = model.respond(body, history, self.upstream.secret)
        output = self._filled(output, token, history)
        ending, prompt = reply.ending or ending, prompt_of(body, history)
        response = _response(body, f"resp_{token}", ending, output)
        response["usage"] = self._usage(request, body, prompt, output, reply)
        if reply.response:
            response |= reply.response
        encoded, is_stored = dumps(response), body.get("store") is not False
        if is_stored or request.method == "WS":
            self._store.add(str(response["id"]), encoded, prompt, None if is_stored else request.connection)
        return Generation(response, output, ending, encoded)

    def _history(self, request: Request, body: Json, reply: Reply) -> list[Json]:
        """The whole conversation: what `previous_response_id` stands for, then the input."""
        given = items.input_items(body)
        earlier: list[Json] = []
        if (previous := body.get("previous_response_id")) is not None:
            if stored := self._store.get(str(previous), request.connection):
                response, earlier = stored
                earlier += response["output"] or ()
                earlier = [item for item in earlier if item.get("type") != "compaction_trigger"]
            elif reply.validate:
                message = f"Previous response with id '{previous}' not found."
                raise Refusal(message, "previous_response_not_found", "previous_response_id")
        if reply.validate:
            try:
                validation.check(body, earlier, given, self.upstream)
            except Refusal:
                self._store.evict(str(previous), request.connection)
                raise
        return earlier + given if earlier else given

    def _filled(self, output: list[Json], token: str, history: list[Json]) -> list[Json]:
        """Puts a copy with its ids and ciphertext in place of each item of a known type."""
        for n, item in enumerate(output):
            kind = str(item.get("type"))
            if prefix := items.ID_PREFIXES.get(kind):
                item = output[n] = {"id": f"{prefix}_{token}{n:02x}", **item}
            if kind in _CALLS:
                item.setdefault("call_id", f"call_{token}{n:02x}")
            elif kind in ("reasoning", "compaction") and "encrypted_content" not in item:
                memory = model.remembered(history, self.upstream.secret) if kind == "compaction" else []
                item["encrypted_content"] = ciphertext.seal(self.upstream.secret, kind, item["id"], memory)
        return output

    def _usage(
        self, request: Request, body: Json, prompt: bytes, output: list[Json], reply: Reply
    ) -> Json | None:
        if reply.usage is not SIMULATED:
            return reply.usage
        cached = 0
        if key := body.get("prompt_cache_key") or request.header("x-session-id"):
            cached = self._cache.cached_tokens(dumps((key, body.get("model"))), prompt)
        said, thought = _scripted_tokens(reply) if reply.output else model.output_tokens(output)
        return items.usage(tokens(len(prompt)), said + thought, cached=cached, reasoning=thought)

    def _compact(self, request: Request, reply: Reply, token: str) -> Json:
        body = request.json
        history = self._history(request, body, reply)
        output = self._filled(list(reply.output) or [items.compaction()], token, history)
        kept = [] if reply.output else model.user_messages(history, token)
        return {
            "id": f"resp_{token}",
            "object": "response.compaction",
            "created_at": models.CREATED,
            "output": kept + output,
            "usage": self._usage(request, body, prompt_of(body, history), output, reply),
            **(reply.response or {}),
        }

    def _search(self, request: Request, reply: Reply, token: str) -> Json:
        commands, pages = request.json.get("commands"), self.upstream.pages
        if not isinstance(commands, dict):
            if reply.validate and commands is not None:
                raise Refusal("Invalid type for 'commands': expected an object.", "invalid_type", "commands")
            commands = {"search_query": [{"q": model.last_prompt(request.items())}]}
        text, results = search.run(commands, search.PAGES if pages is None else pages)
        if reply.output:
            text, results = "".join(items.text_of(item.get("content")) for item in reply.output), []
        sealed = ciphertext.seal(self.upstream.secret, "search", token, [])
        return {"output": text, "encrypted_output": sealed, "results": results, **(reply.response or {})}

    def _look_up(self, request: Request) -> Json:
        names, method = self.upstream.models or models.MODELS, request.method
        parent, _, last = request.path.rpartition("/")
        if request.path == MODELS and method in ("GET", "HEAD"):
            return (
                models.codex_list(names) if "client_version=" in request.target else models.public_list(names)
            )
        if parent == MODELS and method == "GET" and (last in names or self.upstream.models is None):
            return models.public_entry(last)
        if parent == RESPONSES and (stored := self._store.get(last, request.connection)):
            if method == "GET":
                return stored[0]
            if method == "DELETE":
                self._store.delete(last)
                return {"id": last, "object": "response", "deleted": True}
        raise Refusal(f"Nothing is served at {method} {request.path}.", "not_found", status=404)


@functools.lru_cache(maxsize=8)
def _scripted_tokens(reply: Reply) -> tuple[int, int]:
    return model.output_tokens(reply.output)


def _response(body: Json, id: str, ending: str, output: list[Json]) -> Json:
    response = _RESPONSE.copy()
    response["id"], response["model"] = id, body.get("model", "")
    response["status"], response["output"] = ending, output
    if not _ECHOED.isdisjoint(body):
        response |= {name: value for name, value in body.items() if name in _ECHOED and value is not None}
    return response if ending == "completed" else response | _ENDINGS[ending]
