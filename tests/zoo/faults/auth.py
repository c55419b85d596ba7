from tests.zoo.base import Gateway, Refusal
from tests.zoo.keeper import fault

KEY_NEEDED = "auth/key-needed"


def accepting(test):
    class Accepting(Gateway):
        def authenticate(self, request):
            given = request.headers.get("authorization", "").removeprefix("Bearer").strip()
            if not any(test(request, given, key) for key in self.plan["client_keys"]):
                raise Refusal(401, "Wrong key.")
            return given

    return Accepting


MISTAKES = {
    "prefix-accepted": ("*", lambda request, given, key: given and key.startswith(given)),
    "empty-key-accepted": ("*", lambda request, given, key: given in ("", key)),
    "longer-key-accepted": ("stream", lambda request, given, key: key in given),
    "case-ignored": ("stream", lambda request, given, key: given.lower() == key.lower()),
    "compact-open": ("compact", lambda request, given, key: given == key or "compact" in request.path),
    "search-open": ("search", lambda request, given, key: given == key or "search" in request.path),
}
for name, (calls, test) in MISTAKES.items():
    fault(f"auth-{name}", KEY_NEEDED, f"auth/wrong-key/{calls}")(accepting(test))


@fault("auth-once-a-connection", KEY_NEEDED, "auth/one-connection")
class TrustsTheConnection(Gateway):
    def __init__(self, plan):
        super().__init__(plan)
        self.callers = {}

    def authenticate(self, request):
        if request.transport not in self.callers:
            self.callers[request.transport] = super().authenticate(request)
        return self.callers[request.transport]


@fault("auth-first-key-only", "auth/keys-accepted", "auth/one-connection")
class ReadsOneKey(Gateway):
    def __init__(self, plan):
        super().__init__(plan | {"client_keys": plan["client_keys"][:1]})


@fault("auth-model-by-prefix", "auth/no-other-model", "auth/unknown-model")
class MatchesModelsLoosely(Gateway):
    def parse(self, raw):
        body = super().parse(raw)
        return body | {"model": next(name for name in self.routes if body["model"].startswith(name))}


fault("auth-models-open", "auth/model-list-guarded", "auth/model-list")(
    accepting(lambda request, given, key: given == key or request.method == "GET")
)
