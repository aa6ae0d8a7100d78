# A starting point for `lotus tune`; see docs/results.md.
learning_rate: 2.0e-4
retain_weight: 10

search:
  learning_rate: {low: 1.0e-4, high: 1.0e-3}
  retain_weight: {low: 3, high: 50}
  frozen_blocks: [0.0, 0.5]
