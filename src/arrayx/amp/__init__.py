"""Mixed precision, with PyTorch's names and rules."""

from arrayx._base.naming import publish
from arrayx.amp._autocast import autocast
from arrayx.amp._scaler import GradScaler

__all__ = ["GradScaler", "autocast"]

publish(globals(), with_classes=True)
