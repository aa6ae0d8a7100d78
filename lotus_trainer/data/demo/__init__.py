"""The demo benchmark: fictitious people with drawn portraits, in MLLMU-Bench's layout."""
