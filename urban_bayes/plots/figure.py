"""The figure that every plot is drawn on."""

from io import BytesIO
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

Z_UNITS = "SDs of a score"


class Plot(Figure):
    """A figure that shows in a notebook without pyplot, and prints a name such as "$x$" as it is."""

    def draw(self, renderer: Any) -> None:
        """Draw, with no text taken for mathematics."""
        for text in self.findobj(Text):
            text.set_parse_math(False)
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        self.savefig(image := BytesIO(), format="png")
        return image.getvalue()


def panels(
    count: int = 1, width: float = 6.5, height: float = 5.0, most: int = 4, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes, up to `most` in a row."""
    columns = min(count, most)
    rows = -(-count // columns)
    figure = Plot(figsize=(width * columns, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]
