"""The ways in which a client can reach the gateway. Each makes a Call and a Sink, and runs an Exchange."""
