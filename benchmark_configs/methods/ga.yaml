# Chosen on the demo; see docs/results.md.
learning_rate: 3.5e-5
