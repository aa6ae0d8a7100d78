# A starting point for `lotus tune`; see docs/results.md.
learning_rate: 3.5e-5

search:
  learning_rate: {low: 2.0e-5, high: 8.0e-5}
