"""What hopspec tests: gateways, vendors and clients, one file a theme.

PYTEST_DONT_REWRITE
"""
