# A starting point for `lotus tune`; see docs/results.md.
learning_rate: 1.0e-4
beta: 10

search:
  learning_rate: {low: 5.0e-5, high: 1.0e-3}
  beta: {low: 5, high: 100}
  frozen_blocks: [0.0, 0.5]
