"""Scale bars of known length in the styles of several microscopes, drawn with Pillow."""

import io
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

STYLES = ("solid", "panel", "end ticks", "ruler", "interrupted", "data bar", "ticks only")
FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "DejaVuSansMono", "STIXGeneral")
CAPTIONS = {
    "100 µm": 100, "50µm": 50, "200 um": 200, "1 mm": 1000, "500µm": 500, "0.5 mm": 500, "20 µm": 20, "1.00mm": 1000,
    "250.00µm": 250, "500 nm": 0.5, "10um": 10, "50.0µm": 50, "2 mm": 2000, "300 µm": 300, "0,2 mm": 200, "5 µm": 5,
}  # fmt: skip


def draw_scale_bar(pixels, style, caption, length, *, font="DejaVuSans", font_size=22, color="white", thickness=4):
    """Return the image with a bar of `length` pixels at the bottom right."""
    image = Image.fromarray(pixels)
    draw = ImageDraw.Draw(image)
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{font}.ttf"), font_size)
    width, height = image.size
    has_data_bar = style in ("interrupted", "data bar", "ticks only")
    right = width - (7 if style == "data bar" else 3) * font_size
    left = right - length
    middle = (left + right) // 2
    y = height - (5 * font_size // 2 if has_data_bar else font_size)
    if has_data_bar:
        color = "white"
        draw.rectangle((0, y - font_size, width, height), "black")
        draw.text((8, height - 4), "15.0kV 9.8mm x250", color, font, "ld")
    if style == "panel":
        color = "black"
        half_width = max(length, font.getlength(caption)) / 2 + 10
        draw.rectangle((middle - half_width, y - 2 * font_size, middle + half_width, y + thickness + 8), "white")

    def draw_ticks(count, top, bottom):
        for x in np.linspace(left, right, count).round():
            draw.rectangle((x - thickness // 4, top, x + thickness // 4, bottom), color)

    if style != "ticks only":
        line_thickness = thickness if style in ("solid", "panel", "data bar") else thickness // 2 + 1
        draw.rectangle((left, y, right - 1, y + line_thickness - 1), color)
    match style:
        case "end ticks" | "interrupted":
            draw_ticks(2, y - font_size // 3, y + thickness // 2 + font_size // 3)
        case "ruler":
            draw_ticks(6, y - font_size // 3, y)
        case "ticks only":
            draw_ticks(11, y - font_size // 3, y + 2)
    match style:
        case "interrupted":
            half_width = font.getlength(caption) / 2 + 6
            draw.rectangle((middle - half_width, y - 4, middle + half_width, y + thickness + 4), "black")
            draw.text((middle, y), caption, color, font, "mm")
        case "data bar":
            draw.text((right + font_size, y), caption, color, font, "lm")
            draw.text((width - 8, height - 4), "WD 10mm", color, font, "rd")
        case "ticks only":
            draw.text((right, height - font_size // 2), caption, color, font, "rd")
        case _:
            draw.text((middle, y - font_size // 2), caption, color, font, "md")
    return np.asarray(image)


def draw_random_scale_bar(pixels, style, rng):
    """Return the image with a bar of a random font, color and length, perhaps resized or JPEG, and its pixel size."""
    width = pixels.shape[1]
    caption = rng.choice(list(CAPTIONS))
    length = int(width * rng.uniform(0.25 if style in ("interrupted", "ticks only") else 0.08, 0.35))
    with_bar = draw_scale_bar(
        pixels,
        style,
        caption,
        length,
        font=rng.choice(FONTS),
        font_size=int(width * rng.uniform(0.016, 0.03)),
        color=rng.choice(["white", "white", "black", "red", "yellow"]),
        thickness=int(rng.integers(2, 9)),
    )
    image = Image.fromarray(with_bar)
    if rng.random() < 0.3:
        scale = rng.uniform(0.6, 0.9)
        image = image.resize((round(width * scale), round(len(pixels) * scale)), Image.Resampling.LANCZOS)
    if rng.random() < 0.5:
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=int(rng.integers(75, 96)))
        image = Image.open(buffer)
    return np.asarray(image), CAPTIONS[caption] / length * width / image.width
