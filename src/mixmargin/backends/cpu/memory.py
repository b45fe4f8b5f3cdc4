"""The names of `mixmargin.memory`."""

from mixmargin.memory import available_bytes, require_memory

__all__ = ["available_bytes", "require_memory"]
