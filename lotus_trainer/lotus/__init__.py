"""The LOTUS method. Only `config` and `trainer` import TRL."""
