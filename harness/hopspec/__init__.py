"""Conformance tests for gateways and vendors of the OpenAI Responses API."""
