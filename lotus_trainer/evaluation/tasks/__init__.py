"""Each file turns the data into requests."""
