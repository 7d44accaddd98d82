"""The training loop, layers, devices, precision and graph replay."""
