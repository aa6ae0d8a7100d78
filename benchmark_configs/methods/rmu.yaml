# Chosen on the demo; see docs/results.md. `steering` must suit the length of the model's states at that block.
learning_rate: 1.0e-3
layer: 15
steering: 100
retain_weight: 3
