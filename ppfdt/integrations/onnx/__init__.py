"""Export a model to ONNX, so that a device can score its own original rows without Python."""

try:
    import onnx  # noqa: F401
except ImportError as error:
    raise ImportError('The export to ONNX needs: pip install "ppfdt[onnx]"') from error

from ppfdt.integrations.onnx._export import to_onnx

__all__ = ["to_onnx"]
