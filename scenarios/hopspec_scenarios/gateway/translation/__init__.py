"""Gateways that translate between Responses, Chat Completions and Anthropic Messages."""
