"""Versions, records, the cache, pruning and remote files."""
