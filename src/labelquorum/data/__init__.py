"""The input types, and reading and checking them."""
