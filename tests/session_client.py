"""A tab of the labelling window without a browser, for tests and benchmarks."""

import json
import threading
import time
import uuid
from contextlib import contextmanager

import shapely
from support import CONDITION_TIMEOUT_SECONDS

from dgwseg.config.data import DataConfig
from dgwseg.config.jobs import LabelConfig
from dgwseg.labeling_app.session import open_session
from dgwseg.labeling_app.tab_state import TabState


@contextmanager
def open_client(root, image_name="a", data=None, **settings):
    """Yield a client for the images in `root`/in and the project `root`/project. By default nothing needs torch."""
    data_config = DataConfig(images=str(root / "in"), **(data or {}))
    settings = {"sam_weights": "nowhere", "train": False} | settings
    with open_session(LabelConfig(data=data_config, out=str(root / "project"), **settings)) as session:
        yield SessionClient(session, image_name)


class SessionClient:
    """Sends the browser's messages to a `TabState`, and applies its updates as the page does."""

    def __init__(self, session, image_name):
        self.session = session
        self.state = {}
        self._results = {}
        self._tab = TabState(session)
        self._has_changes = threading.Event()
        self._request_id = 0
        session.listeners.add(self._has_changes.set)
        self.open_image(image_name)

    def open_image(self, name):
        self.image_name = name
        self.shapes = {}
        self._request_id += 1
        self.send(type="open", image=name, requestId=self._request_id)

    def send(self, **message):
        self._tab.handle_message(json.loads(json.dumps(message)))
        self.receive_update()

    def receive_update(self):
        self._has_changes.clear()
        update = json.loads(self._tab.collect_update() or "{}")
        changes = {key: update.pop(key, {"removed": [], "added": []}) for key in ("labels", "proposals")}
        for change in changes.values():
            for shape_id in change["removed"]:
                del self.shapes[shape_id]
        for key, change in changes.items():
            for shape in change["added"]:
                outline = shapely.geometry.shape(shape["geometry"])
                self.shapes[shape["id"]] = shape | {"isProposal": key == "proposals", "outline": outline}
        self._results |= {result["id"]: result for result in update.pop("results", ())}
        self.state |= update

    def wait_until(self, condition, timeout=CONDITION_TIMEOUT_SECONDS):
        deadline = time.monotonic() + timeout
        self.receive_update()
        while not (value := condition()):
            assert time.monotonic() < deadline, self.state
            self._has_changes.wait(0.2)
            self.receive_update()
        return value

    def wait_for_proposals(self):
        self.wait_until(lambda: self.state["proposalProgress"]["pendingTiles"] == [])
        return self.get_proposals()

    def get_proposals(self, kind="grit"):
        return [shape for shape in self.shapes.values() if shape["isProposal"] and shape["kind"] == kind]

    def get_labels(self, kind="grit"):
        return [shape for shape in self.shapes.values() if not shape["isProposal"] and shape["kind"] == kind]

    def submit(self, command_type, geometry=None, targets=(), **content):
        """Send a command, and return its id."""
        command = {
            "id": str(uuid.uuid4()),
            "type": command_type,
            "image": self.image_name,
            "geometry": None if geometry is None else shapely.geometry.mapping(geometry),
            "targets": [
                {key: shape[key] for key in (("id", "geometry", "className") if shape.get("isProposal") else ("id",))}
                for shape in targets
            ],
            **content,
        }
        self.send(type="command", command=command)
        return command["id"]

    def wait_for_result(self, command_id):
        return self.wait_until(lambda: self._results.get(command_id))

    def execute(self, command_type, geometry=None, targets=(), **content):
        """Send a command, and return its result: `id`, `status` and `message`."""
        return self.wait_for_result(self.submit(command_type, geometry, targets, **content))
