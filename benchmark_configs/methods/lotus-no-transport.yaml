# `lotus` without Eq. 7.
extends: lotus
transport_weight: 0
