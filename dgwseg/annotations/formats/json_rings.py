"""Parsing JSON that consists mostly of vertices, without creating a Python object for each number."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import batched
from typing import Any

import numpy as np

COORDINATES_PATTERN = re.compile(rb'("(?:coordinates|points|segmentation)"\s*:\s*)(\[[\[\]\d\s,.eE+-]*\])')
"""Captures the key and the value of GeoJSON's `coordinates`, LabelMe's `points` and COCO's `segmentation`."""
WHITESPACE = b" \t\r\n"
NUMBER_CHARACTERS = b"0123456789.eE+-" + WHITESPACE
PLACEHOLDER = b"-Infinity"
"""It stands for a ring, because `json.loads` passes this constant to a callback."""
RING_BATCH_SIZE = 4096


def parse_json_with_rings(content: bytes) -> Any:
    """Return `json.loads(content)`, with an array of the shape (vertices, 2) in place of most lists of vertices.

    Those are the values of `COORDINATES_PATTERN` that hold a single ring. Any other value is parsed as usual.
    """
    if PLACEHOLDER in content:
        return json.loads(content)
    parts = COORDINATES_PATTERN.split(content)
    texts = []
    vertex_counts = []
    for index in range(2, len(parts), 3):
        structure = parts[index].translate(None, NUMBER_CHARACTERS)
        depth, vertex_count = _match_ring(structure, parts[index - 1].startswith(b'"segmentation'))
        if vertex_count:
            texts.append(parts[index])
            vertex_counts.append(vertex_count)
            parts[index] = b"[" * depth + PLACEHOLDER + b"]" * depth
    try:
        rings = iter(list(_parse_rings(texts, vertex_counts)))
        return json.loads(
            b"".join(parts), parse_constant=lambda name: next(rings) if name == "-Infinity" else float(name)
        )
    except ValueError:
        return json.loads(content)  # raises the error with its position in the file


@lru_cache(maxsize=1024)
def _match_ring(structure: bytes, is_flat: bool) -> tuple[int, int]:
    """Return the number of lists around the ring and its number of vertices, which is 0 if it is no single ring.

    `structure` is a value's brackets and commas. With `is_flat`, a ring is x, y, x, y, and otherwise a list of pairs.
    """
    vertex_count = (structure.count(b",") + 1) // 2
    ring = b"[" + b",".join([b"," if is_flat else b"[,]"] * vertex_count) + b"]"
    depth = (len(structure) - len(ring)) // 2
    return depth, vertex_count if structure == b"[" * depth + ring + b"]" * depth else 0


def _parse_rings(texts: list[bytes], vertex_counts: list[int]) -> Iterator[np.ndarray]:
    for batch in batched(zip(texts, vertex_counts, strict=True), RING_BATCH_SIZE, strict=False):
        numbers = b",".join([text for text, _ in batch]).translate(None, b"[]")
        if b" " in numbers and b",," in b",%b," % numbers.translate(None, WHITESPACE):
            raise ValueError("A number is missing.")  # NumPy reads whitespace alone as a number
        has_only_digits = not any(character in numbers for character in b".eE+-")
        values = np.fromstring(numbers, np.int64 if has_only_digits else np.float64, sep=",")  # int64 is 5 times faster
        stops = np.cumsum([vertex_count for _, vertex_count in batch]).tolist()
        vertices = values.astype(np.float64, copy=False).reshape(stops[-1], 2)
        for start, stop in zip([0, *stops[:-1]], stops, strict=True):
            yield vertices[start:stop]
