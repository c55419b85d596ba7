"""Cases that judge a client."""
