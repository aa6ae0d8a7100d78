# A starting point for `lotus tune`; see docs/results.md. `steering` must suit the length of the model's states at that block.
learning_rate: 1.0e-3
layer: 15
steering: 100
retain_weight: 3

search:
  learning_rate: {low: 5.0e-4, high: 3.0e-3}
  retain_weight: {low: 1, high: 10}
  steering: {low: 50, high: 400}
