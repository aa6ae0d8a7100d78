"""LOTUS inside other harnesses."""
