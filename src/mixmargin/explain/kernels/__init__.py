"""Worked solutions about kernels."""
