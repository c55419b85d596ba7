from tests.zoo.base import EditsRequests
from tests.zoo.keeper import fault


@fault("req-top-level-field-dropped", "request/fields-kept", "request/unknown-fields")
class KnowsTooFewFields(EditsRequests):
    def edit(self, turn, body):
        return {key: value for key, value in body.items() if key not in ("service_tier", "future_option")}
