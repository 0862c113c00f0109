"""Self-contained HTML pages. Templates escape all text, and images are embedded as data URIs."""

import math
from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from dgwseg.exceptions import translate_read_errors
from dgwseg.imaging.arrays import RGBImage
from dgwseg.storage.files import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MISSING_VALUE = "–"
MAX_LOGO_SIZE = (600, 200)


def write_page(path: Path, template_name: str, /, **values: object) -> None:
    """Render templates/<template_name>, which extends base.html, with `values` to `path`."""
    environment = Environment(loader=PackageLoader("dgwseg.reporting"), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(number=format_number, percent=format_percent, counted=format_count)
    write_text(path, environment.get_template(template_name).render(**values))


def format_number(value: float | None, digits: int = 3) -> str:
    """Return `value` with `digits` decimals, or a dash for None and NaN."""
    return MISSING_VALUE if value is None or math.isnan(value) else f"{value:z.{digits}f}"


def format_percent(value: float | None, digits: int = 0) -> str:
    """Return the fraction `value` as a percentage with `digits` decimals, or a dash for None and NaN."""
    return MISSING_VALUE if value is None or math.isnan(value) else f"{value:z.{digits}%}"


def format_range(values: Sequence[float], format_spec: str) -> str:
    """Return "MIN to MAX", or one value if both are formatted alike."""
    low = format(min(values), format_spec)
    high = format(max(values), format_spec)
    return low if low == high else f"{low} to {high}"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, or by its regular plural."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def create_figure(width: float, height: float) -> Figure:
    """Return a figure of this size in inches, which needs no display. Add user-supplied text with parse_math=False."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=110, layout="constrained")


def encode_figure_png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", bbox_inches=None if figure.get_layout_engine() else "tight")
    return buffer.getvalue()


def encode_data_uri(content: bytes, image_format: str = "png") -> str:
    return f"data:image/{image_format};base64,{b64encode(content).decode()}"


def encode_figure_uri(figure: Figure) -> str:
    return encode_data_uri(encode_figure_png(figure))


def encode_image_uri(image: RGBImage) -> str:
    """Return `image` as a JPEG data URI."""
    buffer = BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=88, subsampling=0)
    return encode_data_uri(buffer.getvalue(), "jpeg")


def load_logo_uri(path: Path) -> str:
    """Return the image at `path`, reduced to fit `MAX_LOGO_SIZE`, as a PNG data URI."""
    buffer = BytesIO()
    with translate_read_errors(path, "a logo in PNG or JPEG"), Image.open(path) as logo:
        logo.thumbnail(MAX_LOGO_SIZE)
        logo.convert("RGBA").save(buffer, "PNG")
    return encode_data_uri(buffer.getvalue())
