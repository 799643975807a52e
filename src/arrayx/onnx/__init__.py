"""ONNX models as modules, and functions as ONNX models. It needs the extra `arrayx[onnx]`."""

from importlib.util import find_spec

if find_spec("onnx") is None:
    raise ImportError("arrayx.onnx needs the onnx package: run `pip install 'arrayx[onnx]'`")

from arrayx._base.naming import publish
from arrayx.onnx._export import export
from arrayx.onnx._loading import load
from arrayx.onnx._model import Model

__all__ = ["Model", "export", "load"]

publish(globals(), with_classes=True)
