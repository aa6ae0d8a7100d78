"""geoopt, the oracle for hyperbolic geometry. It decorates functions with torch.jit.script, which torch has dropped."""

from unittest.mock import patch

with patch("torch.jit.script", lambda function: function, create=True):
    from geoopt import Lorentz, PoincareBall

__all__ = ["Lorentz", "PoincareBall"]
