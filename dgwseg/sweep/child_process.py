"""Child processes that never outlive the command that started them.

Neither side blocks on a pipe: on Windows, Ctrl-C cannot interrupt that, and it can deadlock the child's imports.
"""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from dgwseg.text import configure_logging

POLL_INTERVAL_SECONDS = 0.1
TASK_FILENAME = "task"


@contextmanager
def start_child_process(function: Callable[..., object], *arguments: object) -> Iterator[subprocess.Popen]:
    """Yield a process that calls `function(*arguments)`, and kill it on exit. All arguments must be picklable."""
    with TemporaryDirectory() as task_directory:
        Path(task_directory, TASK_FILENAME).write_bytes(pickle.dumps((function, arguments)))
        command = [sys.executable, "-P", "-m", __name__, task_directory, str(os.getpid())]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def _exit_with_parent(parent: psutil.Process, task_directory: Path) -> None:
    """Exit this process as soon as `parent` has exited or `task_directory` has been removed."""
    with suppress(psutil.Error):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE and task_directory.exists():
            time.sleep(POLL_INTERVAL_SECONDS)
    shutil.rmtree(task_directory, ignore_errors=True)
    os._exit(1)


def _run_task(task_directory: Path, parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent receives Ctrl-C too, and kills this process
    threading.Thread(target=_exit_with_parent, args=(psutil.Process(parent_pid), task_directory), daemon=True).start()
    configure_logging()
    function, arguments = pickle.loads((task_directory / TASK_FILENAME).read_bytes())
    function(*arguments)


if __name__ == "__main__":
    _run_task(Path(sys.argv[1]), int(sys.argv[2]))
