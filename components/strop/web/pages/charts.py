"""The pages' charts. Matplotlib draws them, and they take their colours and font from the page."""

import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from markupsafe import Markup

from strop.release import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 220, 36, 14, 22, 26
LABEL_WIDTH = 78
# Matplotlib is given a stand-in for each of the style sheet's colours.
NAMES = ("line", "soft", "card", "good", "bad", "accent", *(f"s{i}" for i in range(7)))
COLOURS = {name: f"#0101{i:02x}" for i, name in enumerate(NAMES)}
VARIABLES = {colour: f"var(--{name})" for name, colour in COLOURS.items()}
STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 12,
    "text.parse_math": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": COLOURS["line"],
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.major.pad": 7 for axis in "xy"},
    **{f"{axis}tick.labelcolor": COLOURS["soft"] for axis in "xy"},
}
_drawing = threading.Lock()


class Mark(NamedTuple):
    """An event, at a place between the steps of a chart. Step 0 runs from -0.5 to 0.5."""

    place: float
    label: str


@dataclass
class _Chart:
    axes: "Axes"
    tips: dict[str, Sequence[str]] = field(default_factory=dict)
    """By an artist's id, what hovering over each of its points says."""
    svg: Markup = field(default_factory=Markup)


def up_and_down(
    title: str,
    steps: Sequence[str],
    up: Sequence[int],
    down: Sequence[int],
    marks: Sequence[Mark],
    width: int,
) -> Markup:
    """Counts of good above the line, and of bad below it."""
    from matplotlib.ticker import MaxNLocator

    with _chart(title, width) as chart:
        places, thickness = np.arange(len(steps)), min(0.7 * (width - LEFT - RIGHT) / len(steps), 28)
        tips = [f"{step}: {good} up, {bad} down" for step, good, bad in zip(steps, up, down, strict=True)]
        for colour, heights in {"good": np.array(up), "bad": -np.array(down)}.items():
            chart.axes.vlines(places, 0, heights, COLOURS[colour], linewidth=thickness, gid=colour)
            chart.tips[colour] = tips
        chart.axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        chart.axes.yaxis.set_major_formatter(lambda count, _: f"{abs(count):.0f}")
        _steps(chart.axes, steps, marks, width)
    return chart.svg


def shares(
    title: str,
    steps: Sequence[str],
    found: Sequence[Estimate | None],
    marks: Sequence[Mark],
    width: int,
    baselines: Sequence[Sequence[float]] = (),
) -> Markup:
    """Each step's figure out of 100, on a bar that shows where the truth likely lies."""
    from matplotlib.ticker import MaxNLocator

    known = {i: each for i, each in enumerate(found) if each}
    mean, low, high = 100 * np.array([(each.mean, each.low, each.high) for each in known.values()]).T
    with _chart(title, width) as chart:
        axes, colour = chart.axes, COLOURS["accent"]
        for name, levels in zip(("s1", "s6"), baselines, strict=False):
            edges = np.arange(len(steps) + 1) - 0.5
            axes.stairs(100 * np.array(levels), edges, baseline=None, color=COLOURS[name], linestyle="--")
        axes.vlines(list(known), low, high, colour, linewidth=5, alpha=0.25, capstyle="round")
        axes.plot(list(known), mean, color=colour, linewidth=1.5, marker="o", markersize=5, gid="points")
        chart.tips["points"] = [
            f"{steps[i]}: {100 * each.mean:.0f}, from {each.n:,}" for i, each in known.items()
        ]
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        _steps(axes, steps, marks, width)
    return chart.svg


def scattered(
    title: str, places: np.ndarray, series: Sequence[int], tips: Sequence[str], width: int
) -> Markup:
    with _chart(title, width) as chart:
        for number in sorted(set(series)):
            own, name = np.equal(series, number), f"s{number}"
            chart.axes.plot(*places[own].T, "o", color=COLOURS[name], markersize=6, alpha=0.7, gid=name)
            chart.tips[name] = [tips[i] for i in np.flatnonzero(own).tolist()]
        chart.axes.set(xticks=[], yticks=[])
    return chart.svg


def _steps(axes: "Axes", steps: Sequence[str], marks: Sequence[Mark], width: int) -> None:
    every = -(-len(steps) * LABEL_WIDTH // (width - LEFT - RIGHT))
    labelled = range(every // 2, len(steps), every)
    axes.set_xticks(labelled, [steps[i] for i in labelled])
    axes.set_xlim(-0.5, len(steps) - 0.5)
    free = np.inf
    for place, label in sorted(marks, reverse=True):
        axes.axvline(place, color=COLOURS["soft"], linewidth=1, linestyle=":")
        if place < free:
            above = axes.get_xaxis_transform()
            axes.text(place, 1.03, label, transform=above, ha="right", color=COLOURS["soft"], fontsize=11)
            free = place - 7 * (len(label) + 1) * len(steps) / (width - LEFT - RIGHT)


@contextmanager
def _chart(title: str, width: int) -> Iterator[_Chart]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with _drawing, rc_context(STYLE):
        figure, drawn = Figure((width / 72, HEIGHT / 72)), io.BytesIO()
        box = (LEFT / width, BOTTOM / HEIGHT, 1 - (LEFT + RIGHT) / width, 1 - (TOP + BOTTOM) / HEIGHT)
        chart = _Chart(figure.add_axes(box))
        yield chart
        figure.savefig(drawn, format="svg", transparent=True)
    chart.svg = _inline(ElementTree.fromstring(drawn.getvalue()), title, chart.tips)


def _inline(svg: ElementTree.Element, title: str, tips: dict[str, Sequence[str]]) -> Markup:
    """The page's security policy allows no inline style, so styles become attributes."""
    for element in svg.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        for rule in element.attrib.pop("style", "").split(";"):
            name, _, value = map(str.strip, rule.partition(":"))
            if value and name != "font-family":
                element.set(name, VARIABLES.get(value, value))
    for unwanted in [*svg.findall("metadata"), *svg.findall("defs[style]")]:
        svg.remove(unwanted)
    for name, texts in tips.items():
        points = svg.findall(f".//g[@id='{name}']//use") or svg.findall(f".//g[@id='{name}']/path")
        for point, text in zip(points, texts, strict=False):
            ElementTree.SubElement(point, "title").text = text
    for group in svg.iter("g"):
        group.attrib.pop("id", None)
    svg.attrib = {"viewBox": svg.attrib["viewBox"], "role": "img", "aria-label": title}
    return Markup(ElementTree.tostring(svg, "unicode"))
