"""The actions of the audit's page, and the JSON that it displays."""

import json
import math
import threading
import uuid
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from dgwseg.annotations.class_names import get_class_color, parse_class_name
from dgwseg.annotations.formats.geojson import encode_geometries
from dgwseg.annotations.label_image import IGNORE_LABEL
from dgwseg.annotations.tracing import TracedContours
from dgwseg.auditing.box import Box
from dgwseg.auditing.outline import Outline
from dgwseg.auditing.session import AuditSession, OpenFrame
from dgwseg.exceptions import InputError
from dgwseg.imaging.arrays import RGBImage
from dgwseg.labeling_app.sam_worker import SamWorker
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.verdicts import Outcome, Reason, assess_wheel, build_concentration_band
from dgwseg.metrology.wheel import WheelMeasurement
from dgwseg.models.sam_prompt import Prompt
from dgwseg.reporting.audit_text import collect_audited_figures, count_deciding_frames
from dgwseg.reporting.key_results import format_estimate
from dgwseg.reporting.page import format_count
from dgwseg.reporting.verdict_text import describe_verdicts
from dgwseg.web.tiles import ImageStore

CONTEXT_MARGIN_FRACTION = 0.6
"""Segment Anything sees the frame with a margin of this fraction of its longer side."""
MAX_REVIEWER_LENGTH = 100


class AuditController:
    """Serializes the requests of all tabs. An action is refused unless its tab showed the open frame."""

    def __init__(self, session: AuditSession, sam: SamWorker) -> None:
        self.session = session
        paths = {name: image.path for name, image in session.images.items() if image.path}
        self.image_store = ImageStore(paths, as_stored=False)
        self._sam = sam
        self._lock = threading.RLock()
        self._frame_token = uuid.uuid4().hex

    def apply_action(self, action: dict[str, Any]) -> dict[str, Any]:
        """Apply an action of the page, and return the new state."""
        with self._lock:
            session = self.session
            frame = session.open_frame
            match action:
                case {"type": "reviewer", "name": str(name)} if 0 < len(name.strip()) <= MAX_REVIEWER_LENGTH:
                    session.reviewer = name.strip()
                case {"type": "finish"}:
                    session.write_exports()
                case {"token": token} if token != self._frame_token:
                    raise InputError("The frame has changed since this action. Please look at it again.")
                case {"type": "previous"}:
                    session.open_previous_frame()
                case {"type": "accept"} if frame:
                    session.accept_frame()
                case {"type": "undo"} if frame:
                    frame.editor.undo()
                case {"type": "clear"} if frame:
                    frame.editor.remove_all_outlines()
                case {"type": "click", "point": [int() | float() as x, int() | float() as y]} if frame:
                    if not frame.editor.toggle_outline((x, y)):
                        frame.editor.add_outline(self._predict_outline(frame, x, y))
                case {"type": "stroke", "points": [_, _, *_] as points} if frame:
                    frame.editor.apply_stroke(points)
                case {"type": "class", "point": [_, _] as point, "name": name} if frame and name in self._class_names:
                    frame.editor.set_class(point, name)
                case _:
                    raise InputError(f"Invalid action of type {action.get('type')}.")
            if session.open_frame is not frame:
                self._frame_token = uuid.uuid4().hex
            return self.describe_state()

    def describe_state(self) -> dict[str, Any]:
        """Return the progress and the open frame. A planted error cannot be told from it until it is missed."""
        with self._lock:
            session = self.session
            record = session.record
            return {
                "token": self._frame_token,
                "reviewer": session.reviewer,
                "reviewedCount": len(session.reviews),
                "targetCount": session.plan.listed_count,
                "plantedCount": record.planted_count,
                "caughtCount": record.caught_count,
                "classes": [{"name": name, "color": self._get_color(name)} for name in self._class_names],
                "frame": session.open_frame and self._describe_frame(session.open_frame),
            }

    def describe_results(self) -> dict[str, Any]:
        """Return each wheel's intervals and verdicts after the reviews so far, and what to do next."""
        with self._lock:
            wheels = self.session.measure_wheels()
            return {
                "reviewedCount": len(self.session.reviews),
                "wheels": [_describe_wheel(wheel) for wheel in wheels],
                **self._recommend_next_step(wheels),
            }

    @property
    def _class_names(self) -> list[str]:
        """The model's classes, as a label file holds them."""
        class_map = next(iter(self.session.images.values())).class_map
        return [class_map.format_name(name) for name in class_map.names] if class_map else []

    def _get_color(self, class_name: str) -> str | None:
        if class_name not in self._class_names:
            return None
        names = [parse_class_name(name)[0] for name in self._class_names]
        return "#{:02x}{:02x}{:02x}".format(*get_class_color(parse_class_name(class_name)[0], names))

    def _recommend_next_step(self, wheels: Sequence[WheelMeasurement]) -> dict[str, Any]:
        session = self.session
        remaining_count = session.plan.listed_count - len(session.reviews)
        reasons = [wheel.unknown_error_reason for wheel in wheels if not wheel.audit]
        verdicts = [
            verdict for wheel in wheels for subject, verdict in assess_wheel(wheel).items() if subject != "mixing"
        ]
        needs_images = any(verdict.reason in (Reason.SAMPLING_ERROR, Reason.TOO_FEW_GRITS) for verdict in verdicts)
        is_decided = bool(verdicts) and {verdict.outcome for verdict in verdicts} <= {
            Outcome.CONSISTENT,
            Outcome.NOT_CONSISTENT,
        }
        if len(session.reviews) == len(session.plan.frames) and not reasons:
            return {"advice": "Every frame of the specimen has been reviewed.", "isComplete": True}
        if is_decided:
            return {"advice": "The verdict is decided. You can finish.", "isComplete": True}
        if frame_count := count_deciding_frames(wheels):
            advice = f"About {format_count(frame_count, 'more frame')} should decide the verdict."
            return {"advice": advice, "isComplete": False}
        if remaining_count > 0:
            return {"advice": f"{format_count(remaining_count, 'more frame')} as planned.", "isComplete": False}
        if reasons:
            return {"advice": f"{reasons[0]} Review more frames.", "isComplete": False}
        if needs_images:
            return {"advice": "More frames would not decide the verdict: it needs more images.", "isComplete": True}
        return {"advice": "The planned frames are done. Finish, or go on to narrow the intervals.", "isComplete": True}

    def _describe_frame(self, frame: OpenFrame) -> dict[str, Any]:
        editor = frame.editor
        image = editor.image
        context = _get_context(frame)
        self._sam.prefetch_embedding(*self._get_sam_input(frame))
        description = self.image_store.describe_image(image.name)
        excluded = Outline.from_mask(image.labels[context.slices] == IGNORE_LABEL, context.left, context.top)
        missed_error = frame.missed_error
        return {
            "index": frame.index,
            "image": description | {"tileUrl": f"store/{description['tileUrl']}"},
            "wheel": image.measurement.source.wheel,
            "bounds": editor.frame,
            "excluded": excluded and self._describe_outline(excluded),
            "outlines": [self._describe_outline(outline) for outline in _sort_outlines(editor.state.outlines)],
            "removed": [self._describe_outline(outline) for outline in editor.state.removed],
            "canUndo": editor.can_undo,
            "missedError": missed_error
            and self._describe_outline(missed_error.outline) | {"isOmission": missed_error.is_omission},
        }

    def _describe_outline(self, outline: Outline) -> dict[str, Any]:
        (geometry,) = encode_geometries(TracedContours([(np.ascontiguousarray(outline.mask), *outline.box[:2])]))
        depths = cv2.distanceTransform(np.pad(outline.mask, 1).view(np.uint8), cv2.DIST_L2, 3)
        row, column = np.unravel_index(depths.argmax(), depths.shape)
        return {
            "geometry": json.loads(geometry),
            "point": [outline.box.left + int(column) - 0.5, outline.box.top + int(row) - 0.5],
            "color": self._get_color(outline.class_name),
        }

    def _get_sam_input(self, frame: OpenFrame) -> tuple[tuple[object, ...], RGBImage]:
        """Return the cache key and the pixels of the frame's surroundings."""
        image = frame.editor.image
        context = _get_context(frame)
        return ("audit", image.checksum, context), self.image_store.get_pyramid(image.name).levels[0][context.slices]

    def _predict_outline(self, frame: OpenFrame, x: float, y: float) -> Outline | None:
        context = _get_context(frame)
        if not (context.left <= x < context.right and context.top <= y < context.bottom):
            return None
        areas = frame.editor.image.measurement.grits.area
        prompt = Prompt(points=[(x - context.left, y - context.top)])
        try:
            mask = self._sam.predict_mask(
                *self._get_sam_input(frame), prompt, float(np.median(areas)) if len(areas) else None
            )
        except InputError as error:
            raise InputError(f"{error} Until then, draw around a missing grit.") from error
        return Outline.from_mask(mask, context.left, context.top)


def _get_context(frame: OpenFrame) -> Box:
    box = frame.editor.frame
    return box.expand(math.ceil(CONTEXT_MARGIN_FRACTION * max(box.shape))).intersect(frame.editor.image.box)


def _sort_outlines(outlines: Sequence[Outline]) -> list[Outline]:
    """Return `outlines` from left to right, so that the position in the list does not reveal a planted one."""
    return sorted(outlines, key=lambda outline: outline.box.left + outline.box.right)


def _describe_wheel(wheel: WheelMeasurement) -> dict[str, Any]:
    spec = wheel.config.spec
    limits_by_label = {}
    if spec.concentration and not wheel.is_face:
        band = build_concentration_band(spec)
        limits_by_label["Concentration"] = [band.lower, band.upper]
    if spec.band:
        limits_by_label["Mean sieve size"] = [spec.band.lower_um, spec.band.upper_um]
    figures = [
        {"label": label, "limits": limits_by_label.get(label), **_describe_estimate(estimate, unit)}
        for label, (estimate, unit) in collect_audited_figures(wheel).items()
        if estimate.is_known
    ]
    verdicts = describe_verdicts(wheel) if wheel.audit else {}
    return {
        "name": wheel.name,
        "status": wheel.unknown_error_reason,
        "figures": figures,
        "verdicts": [
            {"subject": subject, "outcome": text.outcome, "reason": text.reason} for subject, text in verdicts.items()
        ],
    }


def _describe_estimate(estimate: Estimate, unit: str) -> dict[str, Any]:
    if unit == "%":
        estimate = estimate.scale(100)
    value_text, interval_text = format_estimate(estimate, unit)
    return {
        "value": estimate.value,
        "interval": [estimate.low, estimate.high] if estimate.has_interval else None,
        "valueText": value_text,
        "intervalText": interval_text,
    }
