"""Subjects, their pictures and questions, and the readers that make them."""
