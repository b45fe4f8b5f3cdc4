"""Worked solutions about separating two classes."""
