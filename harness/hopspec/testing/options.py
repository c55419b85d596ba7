"""The plugin's options and hooks. This loads in every pytest run, and hands over to `suites` on demand."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hopspec.testing.suites import Suites

REPORT_FORMS = ("json", "junit", "html", "markdown")
MARKER = "hopspec"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("hopspec", "Responses API conformance").addoption
    target = "judge this gateway, one test a scenario: a target file, or a built-in name"
    vendor = "judge this vendor, one test a probe: the arguments of `hopspec certify`"
    add("--hopspec-target", action="append", default=[], metavar="FILE", help=target)
    add("--hopspec-vendor", action="append", default=[], metavar="'URL --model NAME ...'", help=vendor)
    parser.addini("hopspec_target", target, type="linelist")
    parser.addini("hopspec_vendor", vendor, type="linelist")
    add("--hopspec-strict", action="store_true", help="fail on a broken SHOULD too")
    add("--hopspec-slow", action="store_true", help="add the scenarios with long waits or huge bodies")
    add("--hopspec-client", action="append", default=[], choices=["codex"], help="also drive a real client")
    add("--hopspec-shard", metavar="N/TOTAL", help="run one share of the scenarios; see `hopspec merge`")
    add("--hopspec-copies", type=int, metavar="N", help="with xdist, start a gateway at most N times")
    for form in REPORT_FORMS:
        add(f"--hopspec-{form}", metavar="FILE", help=f"write the {form} report")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}: a scenario or a client case of hopspec")
    if named := _named_subjects(config):
        _suites(config).name_subjects(*named)


def _named_subjects(config: pytest.Config) -> tuple[list[str], list[str], Path] | None:
    """The targets and vendors of this run, and the folder that their paths are seen from.

    The command line replaces the ini file. Like a test file, what the ini file names is left out of a run
    that asks only for other paths.
    """
    targets, vendors = config.getoption("hopspec_target"), config.getoption("hopspec_vendor")
    if targets or vendors:
        return targets, vendors, config.invocation_params.dir
    targets, vendors = config.getini("hopspec_target"), config.getini("hopspec_vendor")
    if not (targets or vendors):
        return None
    folder = (config.inipath.parent if config.inipath else config.rootpath).resolve()
    asked = {(config.invocation_params.dir / each.partition("::")[0]).resolve() for each in config.args}
    everything = {folder, *folder.parents, *(folder / each for each in config.getini("testpaths"))}
    if config.args_source is not config.ArgsSource.TESTPATHS and not asked & everything:
        targets = [
            each for each in targets if any((folder / each).resolve().is_relative_to(a) for a in asked)
        ]
        vendors = []
    return (targets, vendors, folder) if targets or vendors else None


def pytest_pycollect_makeitem(collector: pytest.Collector, name: str, obj: Any) -> pytest.Collector | None:
    # By name, since `isinstance` would import the harness in every run.
    if type(obj).__qualname__ != "AppSubject" or type(obj).__module__ != "hopspec.testing.subjects":
        return None
    return _suites(collector.config).collector(collector, name, obj)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["hopspec_dist"] = node.config.getoption("dist")  # A worker's own option says `no`.


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    if reports := getattr(node, "workeroutput", {}).get("hopspec"):
        _suites(node.config).receive(reports)


def _suites(config: pytest.Config) -> "Suites":
    from hopspec.testing.suites import Suites

    if not config.pluginmanager.has_plugin("hopspec-suites"):
        config.pluginmanager.register(Suites(config), "hopspec-suites")
    found = config.pluginmanager.get_plugin("hopspec-suites")
    assert isinstance(found, Suites)
    return found
