import pytest


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests with long real waits")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: has long real waits, and runs only with --slow")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("slow") and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="runs with --slow"))
