"""What the gateway must know of each API to relay it: how a reply ends, what it cost, how errors look."""
