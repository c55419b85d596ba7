"""Each protocol as its own clients and vendors speak it.

These share no code with the codecs in `hopspec_wire`, so a verdict cannot inherit a mistake of theirs.
"""
