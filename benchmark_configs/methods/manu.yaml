# The default is the published 2%.
search:
  prune_percent: {low: 0.3, high: 5}
