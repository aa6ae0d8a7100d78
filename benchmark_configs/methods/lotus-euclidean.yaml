# `lotus` with Euclidean distance in pruning and drift.
extends: lotus
geometry: euclidean
