"""Run a command in a fork of a process that has imported the libraries, which saves 8 s for each training process.

`support.start_cli` starts the installed script instead. Tests of signals, launchers and the environment use that.
"""

import importlib
import multiprocessing
import os
import sys
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

IS_SUPPORTED = sys.platform == "linux"
PRELOADED_MODULES = [
    "dgwseg.tracking",  # first, since it sets the variables that MLflow reads on import
    "cv2",
    "hydra",
    "matplotlib.pyplot",
    "mlflow.store.tracking.sqlalchemy_store",
    "onnx",
    "optuna",
    "scipy.stats",
    "segmentation_models_pytorch",
    "skimage.measure",
    "torch._dynamo",
]


def run_forked_command(command, arguments, cwd, timeout_seconds):
    """Return the exit status of dgwseg-`command`, and its stdout and stderr as one string."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED_MODULES)
    with TemporaryDirectory() as directory:
        output_path = Path(directory, "output")
        argv = [f"dgwseg-{command}", *map(str, arguments)]
        process = context.Process(target=run_entry_point, args=(argv, cwd, dict(os.environ), output_path))
        process.start()
        try:
            process.join(timeout_seconds)
        finally:
            process.kill()
            process.join()
        return process.exitcode, output_path.read_text(encoding="utf-8", errors="replace")


def run_entry_point(argv, cwd, environment, output_path):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    importlib.reload(sys.modules["dgwseg.tracking"])  # it adds the variables that have just been cleared
    output_descriptor = os.open(output_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output_descriptor, 1)
    os.dup2(output_descriptor, 2)
    sys.argv = argv
    if "--multirun" in argv:
        prefork_sweep_worker()
    entry_points(group="console_scripts")[argv[0]].load()()


def prefork_sweep_worker():
    """Fork the sweep's one worker now, before this process has opened a database that the worker would inherit."""
    from dgwseg.sweep import supervisor
    from dgwseg.text import configure_logging

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run_task():
        configure_logging()
        function, arguments = receiver.recv()
        function(*arguments)

    worker = context.Process(target=run_task, daemon=True)
    worker.start()

    @contextmanager
    def start_child_process(function, *arguments):
        sender.send((function, arguments))
        worker.join()
        yield SimpleNamespace(poll=lambda: worker.exitcode, returncode=worker.exitcode)

    supervisor.start_child_process = start_child_process
