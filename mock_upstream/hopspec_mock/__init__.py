"""A scriptable upstream for the Responses API."""
