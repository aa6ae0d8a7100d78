"""Tasks make requests, the engine answers them, and pure functions score the answers."""
