"""A deterministic, strict vendor: what answers when the script does not say what to."""
