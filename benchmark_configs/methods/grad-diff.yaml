# Chosen on the demo; see docs/results.md.
learning_rate: 2.0e-4
retain_weight: 10
