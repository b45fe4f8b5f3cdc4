"""Worked solutions of k-means and EM."""
