"""Gateways that lack a route, or treat another route as `/responses`."""

from itertools import count

from aiohttp import web

from tests.zoo.base import EditsRequests, Gateway
from tests.zoo.keeper import fault
from tests.zoo.legal import EditsReplies
from tests.zoo.rewriters import only

SEARCH = "/alpha/search"
serial = count(1)


@fault("ep-alpha-search-missing", "request/accepted", "search/standalone")
class HasNoSearchRoute(Gateway):
    paths = ("/responses", "/responses/compact")


@fault("ep-search-remodelled", "request/fields-kept", "search/every-command")
class KnowsOneCommand(EditsRequests):
    def edit(self, turn, body):
        return body | {"commands": only(body["commands"], ["search_query"])} if turn.path == SEARCH else body


@fault("ep-search-reply-remodelled", "reply/body-kept", "search/reply", "search/standalone")
class ReturnsOnlyTheText(EditsReplies):
    def change(self, turn, value):
        return only(value, ["output"]) if turn.path == SEARCH else value


@fault("ep-model-mapped-on-one-route", "request/model-mapped", "search/standalone", "compaction/legacy")
class MapsOnlyResponses(Gateway):
    def request_body(self, turn):
        return super().request_body(turn) if turn.path == "/responses" else turn.raw


@fault("ep-path-join-wrong", "request/path-kept", "compaction/legacy", "search/standalone")
class HasOneUpstreamUrl(Gateway):
    def url(self, turn):
        return turn.upstream["url"] + "/responses"


@fault("ep-query-dropped", "request/query-kept", "routes/query")
class JoinsOnlyThePath(Gateway):
    def url(self, turn):
        return turn.upstream["url"] + turn.path


@fault("ep-query-decoded", "request/query-kept", "routes/query")
class DecodesTheQuery(Gateway):
    def url(self, turn):
        query = "&".join(f"{name}={value}" for name, value in turn.request.query.items())
        return f"{turn.upstream['url']}{turn.path}?{query}"


class ServesGet(Gateway):
    """Answers every GET with its `get`."""

    async def handle(self, request):
        return self.get(request) if request.method == "GET" else await super().handle(request)


@fault("ep-models-missing", "routes/models-listed", "routes/models")
class ServesItsAdminPage(ServesGet):
    def get(self, request):
        return web.Response(text="<!doctype html><title>Admin</title>", content_type="text/html")


@fault("ep-models-wrong-shape", "routes/models-listed", "routes/models")
class HasOneModelList(ServesGet):
    def get(self, request):
        return web.json_response({"object": "list", "data": [{"id": name} for name in self.routes]})


@fault("ev-response-id-unstable", "routes/response-id-stable", "routes/retrieve")
class WrapsWithANonce(ServesGet):
    def get(self, request):
        return web.json_response(
            {"id": f"{request.path.rpartition('/')[2]}.{next(serial)}", "object": "response"}
        )
