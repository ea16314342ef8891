"""Colours that hold for colour-blind readers. Worse is always orange, and better is always purple."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, to_hex

WORSE_TO_BETTER: Colormap = colormaps["PuOr"]
LITTLE_TO_MUCH: Colormap = colormaps["cividis_r"]
UNLIKELY_TO_LIKELY: Colormap = colormaps["Oranges"]
POSTERIOR, RIVAL, EMPTY = "#0072B2", "#000000", "#d9d9d9"
# Okabe and Ito's set.
CATEGORIES = ("#D55E00", "#E69F00", "#56B4E9", "#0072B2", "#009E73", "#CC79A7", "#F0E442", "#000000")


def swatches(colours: Colormap, count: int = 9) -> list[str]:
    """Return evenly spaced colours."""
    return [to_hex(each) for each in colours(np.linspace(0.03, 0.97, count))]
