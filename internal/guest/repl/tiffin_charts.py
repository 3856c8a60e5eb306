"""Describes a matplotlib figure in the form that E2B's SDKs have as a result's `chart`."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Any

from matplotlib import collections, container, dates, patches

if TYPE_CHECKING:
    Chart = dict[str, Any]

# A chart of more points than this would make its figure too large to deliver.
MAX_POINTS = 100_000
# The unit in a label such as "Time (s)" or "Time [s]".
UNIT = re.compile(r"\s\((.*?)\)|\[(.*?)\]")


def describe_figure(figure: Any) -> Chart | None:
    """Returns a figure's data, or None if it has none."""
    if not any(axes.has_data() for axes in figure.axes):
        return None
    if len(figure.axes) == 1:
        return describe_axes(figure.axes[0])
    title = figure._suptitle.get_text() if figure._suptitle else None
    return {"type": "superchart", "title": title, "elements": [describe_axes(axes) for axes in figure.axes]}


def describe_axes(axes: Any) -> Chart:
    chart = {"title": axes.get_title() or None}
    bars = [group for group in axes.containers if isinstance(group, container.BarContainer)]
    dots = [each for each in axes.collections if isinstance(each, collections.PathCollection)]
    lines = [line for line in axes.lines if line.get_transform() == axes.transData]  # which leaves out axhline
    shapes = {type(shape) for shape in axes.patches}
    if bars:
        return {**chart, **describe_bars(axes, bars)}
    if shapes and shapes <= {patches.Wedge, patches.Shadow}:
        return {**chart, **describe_pie(axes)}
    if shapes == {patches.PathPatch} and lines:
        return {**chart, **describe_boxes(axes)}
    if dots and not shapes:
        series = [(each.get_label(), each.get_offsets()) for each in dots]
        return {**chart, "type": "scatter", **describe_points(axes, series)}
    if lines and not shapes:
        series = [(line.get_label(), line.get_xydata()) for line in lines]
        return {**chart, "type": "line", **describe_points(axes, series)}
    return {**chart, "type": "unknown", "elements": []}


def describe_labels(x_axis: Any, y_axis: Any) -> Chart:
    chart = {}
    for name, axis in (("x", x_axis), ("y", y_axis)):
        unit = UNIT.search(axis.get_label_text())
        chart[f"{name}_label"] = axis.get_label_text() or None
        chart[f"{name}_unit"] = unit and (unit[1] or unit[2])
    return chart


def name_of(label: str, kind: str, index: int) -> str:
    """Returns a series' label, in place of the one that matplotlib makes up."""
    return f"{kind} {index}" if not label or label.startswith("_") else label


def number(value: Any) -> float | None:
    """Returns a value as JSON can hold it."""
    return float(value) if math.isfinite(value) else None


def scale_of(axis: Any) -> str:
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    kind = type(converter).__name__
    if "Date" in kind:
        return "datetime"
    return "categorical" if "Category" in kind else str(axis.get_scale())


def coordinates(axis: Any, positions: Any) -> list[Any]:
    """Returns places on an axis as numbers, as times, or as the names of categories."""
    scale, values = scale_of(axis), [number(position) for position in positions]
    if scale == "datetime":
        return [None if value is None else dates.num2date(value).isoformat() for value in values]
    if scale == "categorical":
        return [None if value is None else axis.get_major_formatter()(value) for value in values]
    return values


def describe_points(axes: Any, series: list[tuple[str, Any]]) -> Chart:
    if sum(len(points) for _, points in series) > MAX_POINTS:
        return {"type": "unknown", "elements": []}
    chart = describe_labels(axes.xaxis, axes.yaxis)
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        ticks = axis.get_ticklocs()
        chart[f"{name}_scale"] = scale_of(axis)
        chart[f"{name}_ticks"] = coordinates(axis, ticks) if scale_of(axis) == "datetime" else list(map(number, ticks))
        chart[f"{name}_tick_labels"] = [label.get_text() for label in axis.get_ticklabels()]
    chart["elements"] = [
        {
            "label": name_of(label, "Line", index),
            "points": list(zip(coordinates(axes.xaxis, points[:, 0]), coordinates(axes.yaxis, points[:, 1]))),
        }
        for index, (label, points) in enumerate(series)
    ]
    return chart


def label_at(axis: Any, position: float, count: int) -> str:
    """Returns the name of one of `count` bars or boxes: that of the nearest tick, if each has one."""
    ticks = list(zip(axis.get_ticklocs(), axis.get_ticklabels()))
    tick, label = min(ticks, key=lambda each: abs(each[0] - position), default=(position, None))
    if label and label.get_text() and (len(ticks) == count or math.isclose(tick, position, abs_tol=1e-9)):
        return str(label.get_text())
    place = coordinates(axis, [position])[0]
    return place if isinstance(place, str) else f"{position:g}"


def describe_bars(axes: Any, groups: list[Any]) -> Chart:
    lie_flat = groups[0].orientation == "horizontal"
    names, values = (axes.yaxis, axes.xaxis) if lie_flat else (axes.xaxis, axes.yaxis)
    elements = []
    for index, group in enumerate(groups):
        for bar in group:
            middle = bar.get_y() + bar.get_height() / 2 if lie_flat else bar.get_x() + bar.get_width() / 2
            elements.append(
                {
                    "label": label_at(names, middle, len(group)),
                    "group": name_of(group.get_label(), "Group", index),
                    "value": number(bar.get_width() if lie_flat else bar.get_height()),
                }
            )
    return {"type": "bar", "elements": elements, **describe_labels(names, values)}


def describe_pie(axes: Any) -> Chart:
    # The angles have only the precision of 32 bits.
    elements = [
        {"label": wedge.get_label(), "angle": round(abs(float(wedge.theta2 - wedge.theta1)), 4), "radius": wedge.r}
        for wedge in axes.patches
        if isinstance(wedge, patches.Wedge)
    ]
    return {"type": "pie", "elements": elements}


def describe_boxes(axes: Any) -> Chart:
    """Reads a box plot back from its filled boxes, and from the lines that lie across each."""
    corners = [box.get_path().vertices[:-1] for box in axes.patches]
    # A box's outline starts with the side at its first quartile.
    stands_up = corners[0][0][1] == corners[0][1][1]
    across, along = (0, 1) if stands_up else (1, 0)
    names, values = (axes.xaxis, axes.yaxis) if stands_up else (axes.yaxis, axes.xaxis)
    elements = []
    for box in corners:
        left, right = box[:, across].min(), box[:, across].max()
        outliers: list[float] = []
        ends = list(box[:, along])
        median = None
        for line in axes.lines:
            points = line.get_xydata()
            if len(points) == 0 or not left <= points[:, across].mean() <= right:
                continue
            if line.get_linestyle() == "None":
                outliers += points[:, along].tolist()
            elif math.isclose(abs(points[-1][across] - points[0][across]), right - left) and median is None:
                median = float(points[0][along])
            else:
                ends += list(points[:, along])
        elements.append(
            {
                "label": label_at(names, (left + right) / 2, len(corners)),
                "min": float(min(ends)),
                "first_quartile": float(box[:, along].min()),
                "median": median,
                "third_quartile": float(box[:, along].max()),
                "max": float(max(ends)),
                "outliers": outliers,
            }
        )
    return {"type": "box_and_whisker", "elements": elements, **describe_labels(names, values)}
