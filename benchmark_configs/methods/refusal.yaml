# A control: the refusal and retain terms of `lotus`, with no geometry.
extends: lotus
pruning_weight: 0
transport_weight: 0
drift_weight: 0
restraint_weight: 0
