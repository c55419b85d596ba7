"""Client tools over an upstream that only returns text."""
