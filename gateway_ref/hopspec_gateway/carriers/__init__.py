"""The ways in which a channel can carry a request to its upstream."""
