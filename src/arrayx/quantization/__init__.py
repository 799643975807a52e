"""Models whose weights take 8 or 4 bits each, and run in that form."""

from arrayx._base.naming import publish
from arrayx.quantization._matrices import FakeQuantizedMatrix, QuantizedMatrix
from arrayx.quantization._models import fake_quantize, quantize

__all__ = ["FakeQuantizedMatrix", "QuantizedMatrix", "fake_quantize", "quantize"]

publish(globals(), with_classes=True)
