"""Start the labelling app, for dgwseg-label and the Python API."""

import socket

from dgwseg.config.jobs import LabelConfig
from dgwseg.exceptions import InputError
from dgwseg.labeling_app.server import create_labeling_app
from dgwseg.labeling_app.session import open_session
from dgwseg.web.server import create_listener, serve_app


def run_labeling_app(config: LabelConfig) -> None:
    """Serve the labelling project in `config.out` on the loopback interface until Ctrl-C, and print its address."""
    with open_session(config) as session:
        preferences = session.preferences
        with create_listener(config.port) if config.port else _reuse_port(preferences.values.port) as listener:
            preferences.update(port=listener.getsockname()[1])
            serve_app(create_labeling_app(session), listener, open_browser=config.open)


def _reuse_port(previous_port: int) -> socket.socket:
    """Return a listener on the project's previous port, where its open tabs reconnect, or else on any free one."""
    try:
        return create_listener(previous_port)
    except InputError:
        return create_listener(0)
