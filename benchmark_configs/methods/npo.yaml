# A starting point for `lotus tune`; see docs/results.md.
learning_rate: 3.0e-4
retain_weight: 10

search:
  learning_rate: {low: 1.0e-4, high: 1.5e-3}
  retain_weight: {low: 2, high: 30}
  beta: {low: 0.1, high: 1.0}
  frozen_blocks: [0.0, 0.5]
