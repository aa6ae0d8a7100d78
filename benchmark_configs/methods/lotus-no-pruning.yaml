# `lotus` without Eq. 5.
extends: lotus
pruning_weight: 0
