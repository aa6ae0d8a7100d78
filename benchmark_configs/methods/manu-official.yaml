# The default is the published 2%.
search:
  prune_percent: {low: 0.5, high: 10}
