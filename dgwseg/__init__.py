"""Segment and measure the diamond grits in micrographs of grinding wheels."""

import os

import lazy_loader

# These libraries send usage data unless the variables are set before they are imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# By default, torch's threads spin while they wait for one that a busy core has delayed, and training nearly stops.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

# __init__.pyi lists the public names. Each is imported on first access, so that `import dgwseg` loads no NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
