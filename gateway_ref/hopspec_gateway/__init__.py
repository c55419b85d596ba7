"""The reference gateway.

PYTEST_DONT_REWRITE
"""
