"""Reads files, frames and arrays into the types of `labelquorum.data`, and checks them."""
