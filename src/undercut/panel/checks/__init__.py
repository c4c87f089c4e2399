"""Checks on parsed prices."""
