# The paper's terms at the answer's identity tokens, with refusal targets: the default.
# Its values are LotusConfig's defaults; `lotus unlearn --help` lists them.
features: identity

search:
  learning_rate: {low: 1.0e-3, high: 3.0e-3}
  pruning_weight: {low: 1.0, high: 4.0}
  transport_weight: {low: 1.5, high: 6.0}
