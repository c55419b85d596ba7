"""Lets a client use its own tools through an upstream that only returns text."""
