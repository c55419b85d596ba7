"""Responses over WebSocket: between the client and the gateway, and between the gateway and an upstream."""
