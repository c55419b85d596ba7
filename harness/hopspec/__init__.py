"""Conformance tests for gateways and vendors of the OpenAI Responses API.

Names are imported on first use, because the pytest plugin loads this package in every run.
PYTEST_DONT_REWRITE
"""

from typing import TYPE_CHECKING

from hopspec.lazy import exports

if TYPE_CHECKING:
    from hopspec.certifying import certify as certify
    from hopspec.checking import check as check
    from hopspec.errors import UsageError as UsageError
    from hopspec.hop import Hop as Hop
    from hopspec.linting import lint as lint
    from hopspec.requirements import Requirement as Requirement
    from hopspec.requirements import breaks as breaks
    from hopspec.requirements import degraded as degraded
    from hopspec.requirements import must as must
    from hopspec.requirements import should as should
    from hopspec.requirements import works as works
    from hopspec.results import Report as Report
    from hopspec.results import Result as Result
    from hopspec.results import Violation as Violation
    from hopspec.scenarios import Shape as Shape
    from hopspec.scenarios import scenario as scenario
    from hopspec.vendor.probe import Probe as Probe
else:
    __all__, __getattr__ = exports(
        __name__,
        {
            "certifying": "certify",
            "checking": "check",
            "errors": "UsageError",
            "hop": "Hop",
            "linting": "lint",
            "requirements": "Requirement breaks degraded must should works",
            "results": "Report Result Violation",
            "scenarios": "Shape scenario",
            "vendor.probe": "Probe",
        },
    )
