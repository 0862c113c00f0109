"""Opening an ONNX file for inference on the CPU."""

import os
from pathlib import Path
from typing import Any

import psutil


def create_session(path: Path) -> Any:
    """Return an ONNX Runtime session that uses the cores that this process may use."""
    import onnxruntime  # slow to import, and not needed by the torch backend

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _get_thread_count()
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # memory plans would accumulate, one per input shape
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads leave the cores to file I/O
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _get_thread_count() -> int:
    """Return the number of physical cores that this process may use. ONNX Runtime ignores a cluster's allocation."""
    thread_count = psutil.cpu_count(logical=False) or 1
    thread_limit = os.environ.get("OMP_NUM_THREADS", "")
    if thread_limit.isdigit():
        thread_count = min(thread_count, int(thread_limit))
    if hasattr(os, "sched_getaffinity"):
        thread_count = min(thread_count, len(os.sched_getaffinity(0)))
    return thread_count
