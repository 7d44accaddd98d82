"""Geometry, seeds, threads, progress, interrupts and Dask."""
