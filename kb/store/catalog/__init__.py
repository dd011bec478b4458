"""The stored model, and the names and steps by which users refer to its variables."""
