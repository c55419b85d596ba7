"""Protocol pieces with no I/O, shared by the mock, the gateway and the harness.

PYTEST_DONT_REWRITE
"""
