"""Scoring and generation that run each image, and each shared prefix, once."""
