"""The colour of a node, the same in every kind of picture."""

import colorsys

from ppfdt.explain._view import Shape

GOLDEN_TURN = 0.618  # keeps the hues of any number of classes apart


def fill(shape: Shape, node: int) -> str:
    """Give the leading class's hue, from white at an even mix to a pale full colour when pure."""
    top, even = shape.top[node], 1 / max(shape.shares.shape[1], 2)
    purity = max(shape.shares[node, top] - even, 0) / (1 - even)
    channels = colorsys.hsv_to_rgb((0.58 + GOLDEN_TURN * 0.8 * top) % 1, 0.5 * purity, 1)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)
