"""Scenarios that judge a gateway from both sides."""
