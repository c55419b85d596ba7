"""What a test suite imports. The fixtures come with the pytest plugin."""

from typing import TYPE_CHECKING

from hopspec.lazy import exports

if TYPE_CHECKING:
    from hopspec.testing.assertions import assert_forwarded as assert_forwarded
    from hopspec.testing.assertions import assert_valid_stream as assert_valid_stream
    from hopspec.testing.clients import ClientTask as ClientTask
    from hopspec.testing.clients import client_case as client_case
    from hopspec.testing.clients import client_cases as client_cases
    from hopspec.testing.hints import HintTask as HintTask
    from hopspec.testing.hints import cache_hint_cases as cache_hint_cases
    from hopspec.testing.masking import mask as mask
    from hopspec.testing.subjects import gateway_suite as gateway_suite
    from hopspec.testing.upstreams import UpstreamFactory as UpstreamFactory
else:
    __all__, __getattr__ = exports(
        __name__,
        {
            "assertions": "assert_forwarded assert_valid_stream",
            "clients": "ClientTask client_case client_cases",
            "hints": "HintTask cache_hint_cases",
            "masking": "mask",
            "subjects": "gateway_suite",
            "upstreams": "UpstreamFactory",
        },
    )
