"""Whether a fact is gone or only hidden."""
