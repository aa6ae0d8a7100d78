# The paper's terms at the answer's identity tokens, with refusal targets: the default.
# Its values are LotusConfig's defaults; see docs/configuration.md.
features: identity
