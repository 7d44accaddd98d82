"""The methods that Silva et al. compare with, on the same features, network and training loop.

They are not checked against their publications. Each docstring says what its file was written from.
"""
