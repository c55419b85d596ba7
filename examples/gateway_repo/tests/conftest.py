import scenarios  # noqa: F401
