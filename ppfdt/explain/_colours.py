"""The colour of a node, the same in every kind of picture."""

import colorsys

from ppfdt.explain._view import NodeTable

# In turns of the colour wheel. The first class is blue, and each is about opposite the one before.
FIRST_HUE = 0.58
HUE_STEP = 0.618 * 0.8


def fill_colour(table: NodeTable, node: int) -> str:
    """Give "#rrggbb" in the leading class's hue: white at an even mix, and strongest when pure."""
    top = table.top_class[node]
    even_share = 1 / max(table.class_shares.shape[1], 2)
    purity = max(table.class_shares[node, top] - even_share, 0) / (1 - even_share)
    hue = (FIRST_HUE + HUE_STEP * top) % 1
    channels = colorsys.hsv_to_rgb(hue, 0.5 * purity, 1)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)
