"""Rows that are reached one part at a time: a Dask collection's partitions, or the blocks of a mapped file.

Each pass runs the CPU's on every part, and merges the results in an order that the parts alone decide.
"""
