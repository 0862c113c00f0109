"""Real servers on loopback, and a real browser."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from support import find_free_port, get_script_path, wait_until


def skip_or_fail(reason):
    """A missing program fails the test in CI, and skips it elsewhere."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def postgres_uri():
    initdb = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if initdb is None:
        skip_or_fail("PostgreSQL is not installed: initdb was not found.")
    port = find_free_port()
    user = "postgres" if getpass.getuser() == "root" else None  # PostgreSQL will not run as root
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)
        pg_ctl = [Path(initdb).with_name("pg_ctl"), "-D", f"{directory}/data", "-l", f"{directory}/log", "-w"]
        options = f"-p {port} -h 127.0.0.1 -k {directory} -F"
        subprocess.run(
            [initdb, "-D", f"{directory}/data", "-U", "test", "-A", "trust", "-N"], user=user, cwd=directory, check=True
        )
        subprocess.run([*pg_ctl, "-o", options, "start"], user=user, cwd=directory, check=True)
        yield f"postgresql://test@127.0.0.1:{port}/postgres"
        subprocess.run([*pg_ctl, "-m", "immediate", "stop"], user=user, cwd=directory, check=True)


@contextmanager
def serve_mlflow(directory, port):
    directory.mkdir(exist_ok=True)
    env = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = [get_script_path("mlflow"), "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    server = subprocess.Popen(command, cwd=directory, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: is_listening(port), server)
        yield f"http://127.0.0.1:{port}"
    finally:
        for process in [*psutil.Process(server.pid).children(recursive=True), server]:
            process.kill()


@pytest.fixture
def mlflow_uri(tmp_path):
    with serve_mlflow(tmp_path / "server", find_free_port()) as uri:
        yield uri


@pytest.fixture
def browser():
    with launch_browser() as chromium:
        yield chromium


@contextmanager
def launch_browser():
    if not (chromium := shutil.which("chromium")):
        skip_or_fail("Chromium is not installed.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
