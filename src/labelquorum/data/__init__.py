"""The types: items, votes, gold and candidates."""
