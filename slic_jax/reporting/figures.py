"""What all plots share: a style, and their form, an SVG image in a data URI."""

import base64
import io
from typing import NamedTuple

import matplotlib as mpl
from matplotlib.figure import Figure

styled = mpl.rc_context(
    {
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 10,
        "axes.grid": True,
        "figure.constrained_layout.use": True,
        "font.size": 9,
        "grid.color": "#e8e8ec",
        "legend.frameon": False,
        "svg.hashsalt": "slic",  # The same figures give the same file.
        "text.parse_math": False,  # A system's name may hold a dollar sign.
    }
)


class Plot(NamedTuple):
    """An image with its title, and a note on how to read it."""

    title: str
    image: str
    note: str

    def markdown(self) -> str:
        """For a notebook."""
        return f"**{self.title}**\n\n![{self.title}]({self.image})\n\n{self.note}\n"


def image(figure: Figure) -> str:
    """The figure as a data URI."""
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
