"""Presentation of result files."""
