"""The forms in which a result shows a value: text, HTML, a table, an image and others."""

from __future__ import annotations

import binascii
import io
import json
import sys

TYPE_CHECKING = False  # importing typing would slow the first result
if TYPE_CHECKING:
    from typing import Any

    Bundle = dict[str, Any]  # the forms of one value, by media type

MAX_JSON_ITEMS = 10_000
MAX_TABLE_VALUES = 20_000
MAX_FIGURE_PIXELS = 64_000_000
# In base64, a PNG of this size still fits in the 16 MiB that one result may have.
MAX_FIGURE_BYTES = 12_000_000
REPR_METHODS = {
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_svg_": "image/svg+xml",
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_pdf_": "application/pdf",
    "_repr_json_": "application/json",
    "_repr_javascript_": "application/javascript",
}


def loaded(module: str, name: str) -> Any:
    """Returns a class or function of a module that a cell has imported, or ()."""
    return getattr(sys.modules.get(module), name, ())


def bundle_of(value: Any, with_chart: bool) -> Bundle:
    """Returns every form of a value that works. `with_chart` adds E2B's description of a figure."""
    try:
        bundle: Bundle = {"text/plain": repr(value)}
    except Exception:
        bundle = {"text/plain": object.__repr__(value)}
    if isinstance(value, (type, str, int, float)):
        return bundle

    def add(forms: Any) -> None:
        try:
            for media_type, form in without_metadata(forms()).items():
                if (data := encodable(media_type, without_metadata(form))) is not None:
                    bundle[media_type] = data
        except Exception:
            return

    for method, media_type in REPR_METHODS.items():
        if hasattr(type(value), method):
            add(lambda: {media_type: getattr(value, method)()})  # noqa: B023 (called at once)
    if hasattr(type(value), "_repr_mimebundle_"):
        add(lambda: value._repr_mimebundle_(include=None, exclude=None))
    if isinstance(value, (dict, list)) and len(value) <= MAX_JSON_ITEMS:
        add(lambda: {"application/json": value})
    elif isinstance(value, loaded("pandas", "DataFrame")):
        add(lambda: {"application/vnd.tiffin.table+json": table_of(value)})
    elif isinstance(value, loaded("matplotlib.figure", "Figure")):
        add(lambda: {"image/png": png_of(value)})
        if with_chart:
            add(lambda: {"e2b/chart": __import__("tiffin_charts").describe_figure(value)})
        if close := loaded("matplotlib.pyplot", "close"):
            close(value)
    return bundle


def without_metadata(form: Any) -> Any:
    return form[0] if isinstance(form, tuple) else form


def encodable(media_type: str, form: Any) -> Any:
    """Returns a form as a message holds it, and raises if JSON cannot."""
    if isinstance(form, bytes):
        binary = media_type in ("image/png", "image/jpeg", "image/gif", "application/pdf")
        return (binascii.b2a_base64(form, newline=False) if binary else form).decode()
    json.dumps({media_type: form}, allow_nan=False)
    return form


def table_of(frame: Any) -> Bundle:
    head = frame.head(max(1, MAX_TABLE_VALUES // (len(frame.columns) + 1)))
    rows = head.to_json(orient="values", date_format="iso", double_precision=15, default_handler=str)
    return {
        "columns": [str(name) for name in frame.columns],
        "index": [str(label) for label in head.index],
        "rows": json.loads(rows),
        "total_rows": len(frame),
    }


def png_of(figure: Any) -> bytes:
    """Renders a figure, at a lower resolution if it would be too large to deliver."""
    dpi = sys.modules["matplotlib"].rcParams["savefig.dpi"]
    if dpi == "figure":
        dpi = figure.dpi
    width, height = figure.get_size_inches()
    if width * height * dpi**2 > MAX_FIGURE_PIXELS:
        dpi = (MAX_FIGURE_PIXELS / (width * height)) ** 0.5
    while True:
        png = io.BytesIO()
        figure.savefig(png, format="png", bbox_inches="tight", dpi=dpi)
        if png.tell() <= MAX_FIGURE_BYTES:
            return png.getvalue()
        dpi /= 2
