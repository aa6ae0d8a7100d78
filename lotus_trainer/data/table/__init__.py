"""The user's own table: subject, image, question, answer and split."""
