# The paper's terms at the answer's identity tokens, with refusal targets: the default.
# Its values are LotusConfig's defaults; `lotus unlearn --help` lists them.
features: identity
