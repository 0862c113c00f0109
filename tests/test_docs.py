"""Every dgwseg command and every Python block of the README and docs/ runs to its end, on small data."""

import json
import os
import re
import shutil
import signal

import pytest
from support import (
    TINY_OVERRIDES,
    build_tiny_recipe,
    generate_disc_sample,
    read_csv_rows,
    remove_first_feature,
    run_cli,
    start_cli,
    wait_until,
)
from tutorials import ROOT, read_code_blocks, read_commands

import dgwseg

TUTORIAL_RESULTS = {
    ROOT / "docs/audit.md": "result/certificate.html",
    ROOT / "docs/classes.md": "fractions/summary.json",
    ROOT / "docs/first-wheel.md": "project/model/model.json",
    ROOT / "docs/heights.md": "alone/cutting_edges.csv",
    ROOT / "docs/research.md": "scores/report.html",
    ROOT / "docs/wear.md": "wear/tracks.csv",
}
RESULT_FILES = {
    "audit": "frames.csv",
    "check": "report.html",
    "evaluate": "metrics.json",
    "measure": "summary.json",
    "predict": "images.csv",
    "synth": "truth.json",
    "train": "model/model.json",
    "wear": "summary.json",
}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PYTHON_BLOCKS = [code for language, code in read_code_blocks(*PAGES) if language == "python"]
COMMAND_LINES = sorted({line for line in read_commands(*set(PAGES) - set(TUTORIAL_RESULTS)) if line[0] != "label"})
SHORT_RUN_OVERRIDES = ["epochs=1", "augment.crops_per_epoch=8", "export=false", "tune_thresholds=false"]
SHORT_SWEEP_OVERRIDES = ["data.labelled=all", "search.trials=1", "search.reruns=0", "search.from_defaults=false"]


def get_shortening_overrides(command, arguments):
    """Return the overrides that make a documented command quick."""
    if command == "synth":
        return ["count=3", "size=128"]
    if command == "audit":
        return ["serve=false"]
    if command != "train":
        return []
    overrides = list(SHORT_RUN_OVERRIDES)
    if not any(argument.startswith("init_from=") for argument in arguments):
        overrides += TINY_OVERRIDES
    if not any(argument.startswith(("tracking.", "out=default")) for argument in arguments):
        overrides.append("tracking.enabled=false")
    if "--multirun" in arguments:
        overrides += SHORT_SWEEP_OVERRIDES
    return overrides


def label_with_true_masks(arguments, trained_run, directory):
    """Run dgwseg-label until it has a model. The true masks replace the clicks, which tests/labeling_app makes."""
    overrides = ["epochs=1", "augment.crop=64", "augment.crops_per_epoch=8", "open=false", "sam_weights=none"]
    server = start_cli(
        "label", *arguments, "data.masks=practice/masks", f"model={trained_run}", *overrides, cwd=directory
    )
    wait_until((directory / "project/model/model.json").exists, server)
    server.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
    server.communicate()


@pytest.mark.parametrize("page", TUTORIAL_RESULTS, ids=lambda page: page.name)
def test_tutorial_runs_in_order(page, trained_run, tmp_path):
    for command, *arguments in read_commands(page):
        if command == "label":
            label_with_true_masks(arguments, trained_run, tmp_path)
            continue
        overrides = [] if page.name == "wear.md" else get_shortening_overrides(command, arguments)
        overridden_keys = {override.partition("=")[0] for override in overrides}
        retained = [argument for argument in arguments if argument.partition("=")[0] not in overridden_keys]
        run_cli(command, *retained, *overrides, cwd=tmp_path)
    assert (tmp_path / TUTORIAL_RESULTS[page]).exists()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^#)]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def write_wear_stages(disc_directory, directory):
    for stage in ("before", "after"):
        shutil.copytree(disc_directory / "images", directory / stage)
    return directory


def write_audit(disc_directory, directory):
    dgwseg.audit(disc_directory / "images", directory, masks=disc_directory / "masks")
    return directory


@pytest.mark.parametrize("command_line", COMMAND_LINES, ids=" ".join)
def test_command_writes_its_result(command_line, disc_directory, trained_run, tmp_path, request):
    command, *arguments = command_line
    images = disc_directory / "images"
    if "data.masks=RESULT/geojson" in arguments:
        run_cli("predict", f"model={trained_run}", f"input={images}", "geojson=true", "out=RESULT", cwd=tmp_path)
        for path in (tmp_path / "RESULT/geojson").iterdir():
            remove_first_feature(path)
    placeholder_values = {
        "input=STAGES": lambda: write_wear_stages(disc_directory, tmp_path / "stages"),
        "audit=AUDIT": lambda: write_audit(disc_directory, tmp_path / "audit"),
        r"(?:data\.images|input)=[A-Z_]+": lambda: images,
        r"(?:data\.)?masks=[A-Z_]+": lambda: disc_directory / "masks",
        r"(?:model|init_from)=(?:RUN|PROJECT)": lambda: trained_run,
        r"hydra\.sweeper\.storage=.*HOST.*": lambda: request.getfixturevalue("postgres_uri"),
        r"tracking\.uri=.*HOST.*": lambda: request.getfixturevalue("mlflow_uri"),
    }

    def fill_placeholder(argument):
        for pattern, get_value in placeholder_values.items():
            if re.fullmatch(pattern, argument):
                return f"{argument.partition('=')[0]}={get_value()}"
        return argument

    run_cli(command, *map(fill_placeholder, arguments), *get_shortening_overrides(command, arguments), cwd=tmp_path)
    (output_directory,) = [
        path.parent
        for path in tmp_path.rglob("started.json")
        if json.loads(path.read_bytes())["command"].startswith(f"dgwseg-{command}") and path.parent.name != "final"
    ]
    assert (output_directory / RESULT_FILES[command]).stat().st_size
    if "--multirun" in arguments:
        assert read_csv_rows(output_directory / "trials.csv")


@pytest.mark.parametrize("code", PYTHON_BLOCKS, ids=lambda code: code[-40:])
def test_python_block_defines_its_result(code, trained_run, tmp_path, monkeypatch):
    from dgwseg.tracking import mlflow

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{trained_run.parent / 'mlflow.db'}")
    monkeypatch.setattr(dgwseg, "Recipe", lambda **_: build_tiny_recipe(export=False), raising=False)
    if "dgwseg.train(" not in code:
        shutil.copytree(trained_run / "model", "RUN")
    samples = [generate_disc_sample(seed) for seed in range(5)]
    images = [sample.pixels for sample in samples]
    masks = [sample.labels for sample in samples]
    namespace = {"dgwseg": dgwseg, "mlflow": mlflow, "array": images[0], "images": images, "masks": masks}
    namespace |= {"test_images": images, "test_masks": masks}
    exec(code.replace("RUN_ID", (trained_run / ".mlflow-run").read_text()), namespace)
    assert {"labels", "scores", "result"} & namespace.keys()
