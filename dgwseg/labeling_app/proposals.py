"""A model's proposals for whole images, predicted tile by tile from where the user looks."""

import logging
import math
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from typing import Any

import numpy as np
import shapely
from scipy.ndimage import find_objects
from shapely import Geometry

from dgwseg.annotations.label_image import LabelImage, compute_equivalent_diameter, label_components
from dgwseg.annotations.shapes import UNCLASSIFIED, WEAR_FLAT_CLASS
from dgwseg.classification.classifier import GritClassifier
from dgwseg.classification.learner import GRIT_CLASS
from dgwseg.imaging.arrays import RGBImage
from dgwseg.inference.scale_estimation import compute_scale
from dgwseg.inference.segmenter import Segmenter
from dgwseg.labeling_app.geometry import MIN_POLYGON_AREA, trace_smooth_outline
from dgwseg.labeling_app.image_survey import ImageSurvey
from dgwseg.labeling_app.messages import describe_error
from dgwseg.labeling_app.shapes import AnnotationShape, ShapeKind, ShapeSet
from dgwseg.web.server import USER_ERRORS
from dgwseg.web.tiles import ImageStore

logger = logging.getLogger(__name__)

type Bounds = tuple[int, int, int, int]

TILE_SIZE = 896
TILE_MARGIN = 96
"""The size of a tile and the context on each of its sides, in network pixels."""
MAX_CACHED_JOBS = 4
MAX_OVERLAP_WITH_REGION = 0.5
MAX_OVERLAP_WITH_SHAPE = 0.3
"""A proposal is hidden if one region, or one other shape, covers this fraction of its area."""
REGION_KINDS = (ShapeKind.CHECKED, ShapeKind.BACKGROUND, ShapeKind.IGNORED)
"""The shapes within which nothing is left to label."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ProposalTile:
    bounds: Bounds
    """The tile has the objects whose boxes have their centre within these."""
    window: Bounds
    """The region that the network saw."""
    compressed_labels: bytes
    """The window's label image, which a new classifier needs."""
    outlines: dict[int, AnnotationShape]
    """By label, without classes."""
    proposals: ShapeSet
    classifier: GritClassifier | None = None
    """The source of the classes and wear flats in `proposals`."""


@dataclass(frozen=True, kw_only=True)
class ProposalProgress:
    tiles: tuple[ProposalTile, ...] = ()
    pending_bounds: tuple[Bounds, ...] | None = None
    """Of the tiles that have not been segmented. None until the image's scale is known."""
    grit_diameter: float | None = None
    """The typical diameter in image pixels."""
    error: str | None = None


@dataclass(eq=False, kw_only=True)
class ProposalJob:
    image_name: str
    image_version: str
    model: Segmenter
    progress: ProposalProgress = field(default_factory=ProposalProgress)
    focus: Sequence[float] | None = None
    """The point whose tile is predicted next."""
    margin: int = 0
    segment_options: dict[str, Any] = field(default_factory=dict)
    """The keywords of `Segmenter.segment` that give all tiles the scale of the whole image."""

    def compute_distance(self, bounds: Bounds) -> float:
        return shapely.box(*bounds).centroid.distance(shapely.Point(self.focus))


class ProposalService:
    """Works on the job that a tab asked for last, among those that tabs show. `on_change` is called after each tile."""

    def __init__(self, images: ImageStore, survey: ImageSurvey, on_change: Callable[[], None]) -> None:
        self._images = images
        self._survey = survey
        self._on_change = on_change
        self._condition = threading.Condition()
        self._cached_jobs: list[ProposalJob] = []
        self._jobs_by_subscriber: dict[object, ProposalJob] = {}
        self._classifier: GritClassifier | None = None
        self._is_closed = False
        self._thread = threading.Thread(target=self._run_jobs, name="proposals")
        self._thread.start()

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        self._thread.join()

    def set_classifier(self, classifier: GritClassifier | None) -> None:
        """Classify all proposals with `classifier`, or with their model's own if it is None."""
        with self._condition:
            self._classifier = classifier
            self._condition.notify()

    def subscribe(self, subscriber: object, name: str, model: Segmenter) -> ProposalJob:
        """Return the job for an image and a model, and work on it until `subscriber` asks for another."""
        version = self._images.get_version(name)
        with self._condition:
            jobs = (*self._cached_jobs, *self._jobs_by_subscriber.values())
            matches = (
                job
                for job in jobs
                if job.model is model
                and (job.image_name, job.image_version) == (name, version)
                and not job.progress.error
            )
            job = next(matches, None) or ProposalJob(image_name=name, image_version=version, model=model)
            self._cached_jobs = [*(cached for cached in self._cached_jobs if cached is not job), job][-MAX_CACHED_JOBS:]
            self._jobs_by_subscriber.pop(subscriber, None)
            self._jobs_by_subscriber[subscriber] = job
            self._condition.notify()
            return job

    def unsubscribe(self, subscriber: object) -> None:
        with self._condition:
            self._jobs_by_subscriber.pop(subscriber, None)

    def _find_stale_tiles(self, job: ProposalJob) -> list[ProposalTile]:
        classifier = self._classifier or job.model.classifier
        return [tile for tile in job.progress.tiles if tile.classifier is not classifier]

    def _select_job(self) -> ProposalJob | None:
        jobs = (job for job in reversed(self._jobs_by_subscriber.values()) if not job.progress.error)
        return next((job for job in jobs if job.progress.pending_bounds != () or self._find_stale_tiles(job)), None)

    def _run_jobs(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._is_closed or self._select_job())
                job = self._select_job()
                if self._is_closed or job is None:
                    return
            try:
                job.progress = self._advance_job(job)
            except Exception as error:  # the page shows it, and the thread serves other images
                if not isinstance(error, USER_ERRORS):
                    logger.exception("The prediction of %s failed.", job.image_name)
                job.progress = ProposalProgress(pending_bounds=(), error=describe_error(error))
            self._on_change()

    def _advance_job(self, job: ProposalJob) -> ProposalProgress:
        """Return the progress after the step that is nearest to the focus: segmenting a tile, or classifying one."""
        pixels = self._images.get_pyramid(job.image_name).levels[0]
        image_box = shapely.box(0, 0, pixels.shape[1], pixels.shape[0])
        frame = image_box - self._survey.get_regions(job.image_name).data_bar
        progress = job.progress
        if progress.pending_bounds is None:
            job.focus = job.focus or frame.centroid.coords[0]
            return ProposalProgress(pending_bounds=_plan_tiles(job, pixels, _round_bounds(frame)))
        stale_tiles = {tile.bounds: tile for tile in self._find_stale_tiles(job)}
        bounds = min([*stale_tiles, *progress.pending_bounds], key=job.compute_distance, default=None)
        if bounds is None:
            return progress
        if stale_tile := stale_tiles.get(bounds):
            tile = _classify_tile(stale_tile, pixels, self._classifier or job.model.classifier)
            return replace(progress, tiles=tuple(tile if old is stale_tile else old for old in progress.tiles))
        window = _round_bounds(shapely.box(*bounds).buffer(job.margin, join_style="mitre") & frame.envelope)
        tiles = (*progress.tiles, _segment_tile(job, pixels, bounds, window))
        return ProposalProgress(
            tiles=tiles,
            pending_bounds=tuple(other for other in progress.pending_bounds if other != bounds),
            grit_diameter=progress.grit_diameter or _compute_typical_diameter(tiles[-1].proposals),
        )


def is_annotated(proposal: AnnotationShape, shapes: ShapeSet, excluded_area: Geometry) -> bool:
    """Return whether a proposal is hidden, since the user has decided about it or it is not on the specimen."""
    if proposal.id in shapes.by_id:
        return True
    geometry = proposal.geometry
    if (
        excluded_area.intersects(geometry)
        and (excluded_area & geometry).area >= MAX_OVERLAP_WITH_REGION * geometry.area
    ):
        return True
    for shape in shapes.find_intersecting(geometry):
        is_other_layer = {shape.kind, proposal.kind} == {ShapeKind.GRIT, ShapeKind.FLAT}
        max_overlap = MAX_OVERLAP_WITH_REGION if shape.kind in REGION_KINDS else MAX_OVERLAP_WITH_SHAPE
        if not is_other_layer and (shape.geometry & geometry).area >= max_overlap * geometry.area:
            return True
    return False


def _round_bounds(geometry: Geometry) -> Bounds:
    left, top, right, bottom = map(round, geometry.bounds)
    return left, top, right, bottom


def _crop_pixels(pixels: RGBImage, bounds: Bounds) -> RGBImage:
    return pixels[bounds[1] : bounds[3], bounds[0] : bounds[2]]


def _plan_tiles(job: ProposalJob, pixels: RGBImage, bounds: Bounds) -> tuple[Bounds, ...]:
    """Set the job's scale, and return equal tiles of up to 1.5 times `TILE_SIZE` that cover `bounds`."""
    model = job.model
    scale = model.card.scale
    if model.estimates_diameter:
        specimen = _crop_pixels(pixels, bounds)
        sizes = model.estimate_sizes(specimen)
        job.segment_options["sizes"] = sizes
        if not math.isnan(sizes.typical_diameter):
            scale = compute_scale(sizes.typical_diameter, model.card.magnify, specimen.shape)
    job.margin = round(TILE_MARGIN / scale)
    column_edges, row_edges = (
        np.linspace(start, stop, max(1, round((stop - start) * scale / TILE_SIZE)) + 1).astype(int).tolist()
        for start, stop in (bounds[0::2], bounds[1::2])
    )
    return tuple((x[0], y[0], x[1], y[1]) for x, y in product(pairwise(column_edges), pairwise(row_edges)))


def _segment_tile(job: ProposalJob, pixels: RGBImage, bounds: Bounds, window: Bounds) -> ProposalTile:
    segmentation = replace(job.model, classifier=None).segment(_crop_pixels(pixels, window), **job.segment_options)
    job.segment_options.setdefault("fixed_scale", segmentation.scale)
    labels = np.ascontiguousarray(segmentation.labels, np.int32)
    outlines = {label: AnnotationShape(outline) for label, outline in _trace_objects(labels, window, bounds)}
    return ProposalTile(
        bounds=bounds,
        window=window,
        compressed_labels=zlib.compress(labels.tobytes(), 1),
        outlines=outlines,
        proposals=ShapeSet(outlines.values()),
    )


def _classify_tile(tile: ProposalTile, pixels: RGBImage, classifier: GritClassifier | None) -> ProposalTile:
    """Return the tile with the classes and wear flats of `classifier`. The outlines and their ids are unchanged."""
    if classifier is None:
        return replace(tile, proposals=ShapeSet(tile.outlines.values()), classifier=None)
    window_pixels = _crop_pixels(pixels, tile.window)
    labels = np.frombuffer(zlib.decompress(tile.compressed_labels), np.int32).reshape(window_pixels.shape[:2]).copy()
    _, class_map = classifier.predict(window_pixels, labels.copy())
    names = class_map.get_label_names(labels)
    if set(classifier.names) - classifier.non_grit_names == {GRIT_CLASS}:  # the learner's name for unclassified grits
        names = ["" if name == GRIT_CLASS else name for name in names]
    proposals = [
        outline.with_class(class_map.format_name(names[label - 1]) or UNCLASSIFIED)
        for label, outline in tile.outlines.items()
    ]
    if class_map.wear_flats is not None:
        flats = _trace_objects(label_components(class_map.wear_flats), tile.window, tile.bounds)
        proposals += [AnnotationShape(outline, WEAR_FLAT_CLASS) for _, outline in flats]
    return replace(tile, proposals=ShapeSet(proposals), classifier=classifier)


def _trace_objects(labels: LabelImage, window: Bounds, bounds: Bounds) -> Iterator[tuple[int, Geometry]]:
    """Yield the label and outline of each object of `window` whose box has its centre within `bounds`."""
    for label, slices in enumerate(find_objects(labels), start=1):
        if slices is None:
            continue
        rows, columns = slices
        x = window[0] + (columns.start + columns.stop) / 2
        y = window[1] + (rows.start + rows.stop) / 2
        if bounds[0] <= x < bounds[2] and bounds[1] <= y < bounds[3]:
            outline = trace_smooth_outline(labels[slices] == label, window[0] + columns.start, window[1] + rows.start)
            if outline.area >= MIN_POLYGON_AREA:
                yield label, outline


def _compute_typical_diameter(proposals: ShapeSet) -> float | None:
    """Return the median equivalent diameter, weighted by diameter so that specks do not decide it."""
    if not proposals:
        return None
    diameters = compute_equivalent_diameter(np.array([proposal.geometry.area for proposal in proposals]))
    return float(np.quantile(diameters, 0.5, weights=diameters, method="inverted_cdf"))
