"""The CPU back end: SIMD loops compiled by Numba, run by a team of threads."""
