"""A scripted user labels with dgwseg-label's commands, guided by the true masks. Prints object F1 against actions.

    PYTHONPATH=tests python tests/benchmarks/scripted_user.py TRAIN TEST OUT [--actions 40] [--pause 2] [--model RUN]

In each suggested region, the user clicks each grit that has no proper proposal, draws those that a click gets wrong,
rejects each false proposal, and marks the region as checked. Each of these is one action, after a pause. Moving the
view is not an action. Each model is copied when it appears, and scored on TEST at the end.
"""

import argparse
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from scipy.ndimage import distance_transform_edt, find_objects
from session_client import SessionClient
from window_driver import MIN_VISIBLE_AREA, is_match

import dgwseg
from dgwseg.config.data import DataConfig
from dgwseg.config.jobs import LabelConfig
from dgwseg.config.labels import LabelRules
from dgwseg.labeling_app.geometry import polygonize_mask
from dgwseg.labeling_app.session import open_session
from dgwseg.metrics.scores import compute_pooled_scores, score_image

TIMEOUT_SECONDS = 3600
VIEW_MARGIN = 0.15


class Target(NamedTuple):
    outline: shapely.Geometry
    interior_point: tuple[float, float] | None = None
    proposal: dict | None = None
    """Set for a false proposal."""


@dataclass(kw_only=True)
class ModelSnapshot:
    action_count: int
    seconds: float
    directory: Path


def read_true_labels(directory, name):
    return dgwseg.read_labels(directory / "masks" / f"{name}.tif", rules=LabelRules(mask_values="ids"))


def iter_true_grits(labels):
    """Yield the outline and the innermost point of each grit of `MIN_VISIBLE_AREA` or more."""
    for label_id, (rows, columns) in enumerate(find_objects(labels), start=1):
        mask = labels[rows, columns] == label_id
        if mask.sum() >= MIN_VISIBLE_AREA:
            y, x = np.unravel_index(distance_transform_edt(np.pad(mask, 1)).argmax(), np.add(mask.shape, 2))
            parts = shapely.get_parts(polygonize_mask(mask, columns.start, rows.start))
            yield Target(max(parts, key=lambda part: part.area), (columns.start + x - 0.5, rows.start + y - 0.5))


class ScriptedUser:
    def __init__(self, session, arguments):
        self.session = session
        self.client = SessionClient(session, session.images.names[0])
        self.arguments = arguments
        self.start_time = time.monotonic()
        self.action_count = 0
        self.snapshots_by_id = {}

    def wait_until(self, condition):
        """Poll `condition`, and meanwhile copy each new model."""

        def copy_model_and_check():
            model = self.session.training.latest_model
            if model.card.id not in self.snapshots_by_id:
                directory = shutil.copytree(model.directory, self.arguments.out / f"model-{len(self.snapshots_by_id)}")
                self.snapshots_by_id[model.card.id] = ModelSnapshot(
                    action_count=self.action_count, seconds=time.monotonic() - self.start_time, directory=directory
                )
            return condition()

        self.client.wait_until(copy_model_and_check, TIMEOUT_SECONDS)

    def perform_action(self, command_type, *arguments, **content):
        """Return whether the budget allowed the action. Its last action is reserved for marking a region as checked."""
        reserved_count = 0 if command_type == "check" else 1
        if self.action_count >= self.arguments.actions - reserved_count:
            return False
        deadline = time.monotonic() + self.arguments.pause
        self.wait_until(lambda: time.monotonic() > deadline)
        self.client.execute(command_type, *arguments, **content)
        self.action_count += 1
        return True

    def label_grit(self, grit, view):
        """Click the grit, and draw it if that fails. Return whether the budget sufficed."""
        point = shapely.Point(grit.interior_point)
        if not any(label["outline"].contains(point) for label in self.client.get_labels()):
            self.perform_action("prompt", points=[grit.interior_point], view=view)
        labels = [label for label in self.client.get_labels() if label["outline"].intersects(grit.outline)]
        return any(is_match(grit.outline, label["outline"]) for label in labels) or self.perform_action(
            "draw", grit.outline, labels
        )

    def correct_region(self, image, bounds):
        """Correct the errors from the top down. If the budget runs out, only the finished part is marked as checked."""
        self.client.open_image(image)
        self.client.wait_for_proposals()
        true_grits = list(iter_true_grits(read_true_labels(self.arguments.train, image)))
        left, top, right, bottom = bounds
        region = shapely.box(*bounds)
        view = (region.buffer(VIEW_MARGIN * (right - left)) & self.session.project.read_image_box(image)).bounds
        handled_bounds = set()
        while errors := [
            error for error in self.find_errors(true_grits, region) if error.outline.bounds not in handled_bounds
        ]:
            topmost = min(errors, key=lambda error: error.outline.bounds[1])
            # A click on the grit under a poor proposal also replaces that proposal.
            overlapping = (
                error for error in errors if not error.proposal and error.outline.intersects(topmost.outline)
            )
            target = next(overlapping, topmost) if topmost.proposal else topmost
            handled_bounds.add(target.outline.bounds)
            if target.proposal:
                is_corrected = self.perform_action("delete", targets=[target.proposal])
            else:
                is_corrected = self.label_grit(target, view)
            if not is_corrected:
                bottom = max(top + 1, topmost.outline.bounds[1] - 1)
                break
        box = shapely.box(left, top, right, bottom)
        self.perform_action(
            "check", box, [shape for shape in self.client.get_proposals() if shape["outline"].intersects(box)]
        )

    def find_errors(self, true_grits, region):
        """Return the missed grits and the false proposals in `region`."""
        proposals = [shape for shape in self.client.get_proposals() if shape["outline"].intersects(region)]
        outlines = [shape["outline"] for shape in (*proposals, *self.client.get_labels())]
        missed_grits = [
            grit
            for grit in true_grits
            if region.contains(grit.outline.centroid)
            and not any(is_match(grit.outline, outline) for outline in outlines)
        ]
        false_proposals = [
            Target(proposal["outline"], proposal=proposal)
            for proposal in proposals
            if not any(is_match(proposal["outline"], grit.outline) for grit in true_grits)
        ]
        return missed_grits + false_proposals

    def wait_for_final_model(self):
        """Wait until `model/` holds a full-length model that is newer than every label."""
        project = self.session.project
        training = self.session.training
        last_edit_time = max(path.stat().st_mtime for path in project.label_directory.rglob("*.geojson"))

        def is_finished():
            status = training.status
            assert not status.error, status.error
            is_full_length = status.grit_count and not (status.is_published_model_short or status.draft_directory)
            return (
                is_full_length
                and status.progress is None
                and (project.model_directory / "model.json").stat().st_mtime > last_edit_time
            )

        self.wait_until(is_finished)
        self.wait_until(lambda: training.latest_model.card.id == dgwseg.load_model(project.directory).card.id)


def compute_object_f1(model_directory, test_directory):
    model = dgwseg.load_model(model_directory)
    image_scores = [
        score_image(read_true_labels(test_directory, path.stem), model.predict(dgwseg.read_image(path).pixels))
        for path in sorted((test_directory / "images").glob("*.tif"))
    ]
    return compute_pooled_scores(image_scores)["object_f1"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("train", "test", "out"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--actions", type=int, default=40)
    parser.add_argument("--pause", type=float, default=2)
    parser.add_argument("--model", help="the first model, such as one that was pretrained without this set")
    parser.add_argument("--labels-only", action="store_true", help="make the labels, and train no model")
    arguments = parser.parse_args()

    data = DataConfig(images=str(arguments.train / "images"))
    config = LabelConfig(
        out=str(arguments.out / "project"), data=data, model=arguments.model, train=not arguments.labels_only
    )
    with open_session(config) as session:
        user = ScriptedUser(session, arguments)
        while user.action_count < arguments.actions:
            user.correct_region(**session.find_next_region())
        print(f"{sum(summary.grit_count for summary in session.labels.summaries.values())} grits", flush=True)
        if config.train:
            user.wait_for_final_model()
    for snapshot in user.snapshots_by_id.values():
        object_f1 = compute_object_f1(snapshot.directory, arguments.test)
        print(f"{snapshot.action_count} actions, {snapshot.seconds:.0f} s: object F1 {object_f1:.3f}")


if __name__ == "__main__":
    main()
