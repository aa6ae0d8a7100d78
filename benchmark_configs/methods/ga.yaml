# Chosen on the demo; see docs/results.md.
learning_rate: 5.0e-5
