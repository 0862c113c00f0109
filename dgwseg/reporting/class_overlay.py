"""Draw the classes and wear flats of a segmentation over its micrograph."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dgwseg.annotations.class_map import ClassMap
from dgwseg.annotations.class_names import get_class_color
from dgwseg.annotations.label_image import LabelImage
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.transforms import resize_labels
from dgwseg.reporting.overlay import draw_overlay

UNCLASSIFIED_COLOR = (0, 229, 255)
WEAR_FLAT_COLOR = (255, 120, 0)
WEAR_FLAT_OPACITY = 0.55


def draw_class_overlay(image: RGBImage, labels: LabelImage, class_map: ClassMap, max_side_length: int) -> RGBImage:
    """Return a thumbnail with each object outlined in the colour of its class, and a legend below it."""
    objects = class_map.merge_non_grit_objects(labels)
    colors = {name: get_class_color(name, class_map.names) for name in class_map.names}
    class_palette = np.array([UNCLASSIFIED_COLOR, *colors.values()], np.uint8)
    palette = class_palette[np.append(0, class_map.get_label_indices(objects))]
    overlay = draw_overlay(image, objects, max_side_length, palette, fill_opacity=0.08)
    legend = [(class_map.format_name(name), color) for name, color in colors.items()]
    if (wear_flats := class_map.wear_flats) is not None:
        is_flat = resize_labels((wear_flats & (labels > 0)).view(np.uint8), (overlay.shape[0], overlay.shape[1])) > 0
        overlay[is_flat] = overlay[is_flat] * (1 - WEAR_FLAT_OPACITY) + np.multiply(WEAR_FLAT_COLOR, WEAR_FLAT_OPACITY)
        legend.append(("wear flat area", WEAR_FLAT_COLOR))
    return np.vstack([overlay, _draw_legend(legend, overlay.shape[1])])


def _draw_legend(entries: list[tuple[str, tuple[int, int, int]]], width: int) -> RGBImage:
    from matplotlib.font_manager import findfont  # Pillow's own font lacks accented letters

    font_size = max(12, width // 60)
    line_height = round(1.6 * font_size)
    font = ImageFont.truetype(findfont("DejaVu Sans"), font_size)
    legend = Image.new("RGB", (width, line_height * (len(entries) + 1)), "white")
    draw = ImageDraw.Draw(legend)
    left = margin = font_size / 3
    top = 0
    for name, color in entries:
        entry_width = 2.5 * font_size + font.getlength(name)
        if left > margin and left + entry_width > width:
            left = margin
            top += line_height
        draw.rectangle((left, top + margin, left + font_size, top + margin + font_size), color)
        draw.text((left + 1.3 * font_size, top + line_height / 2), name, "black", font, anchor="lm")
        left += entry_width
    return np.asarray(legend)[: top + line_height]
