"""dgwseg-evaluate"""

from pathlib import Path
from typing import Any

import dgwseg
from dgwseg.cli.app import run_app
from dgwseg.config.jobs import EvaluateConfig
from dgwseg.text import format_list


def run_command(config: EvaluateConfig) -> None:
    from dgwseg.reporting.class_scores import describe_class_scores

    metrics = dgwseg.run_job(config)
    if trained_names := metrics["trained_on"]:
        print(
            f"Warning: the model trained on {len(trained_names)} of these {metrics['images']} images, "
            "which biases its scores upwards."
        )
    if "labelled_grits" in metrics:  # points have only classes
        _print_segmentation_scores(metrics)
    for sentence in describe_class_scores(metrics.get("classes", {})):
        print(sentence)
    print(f"Report: {Path(config.out, 'report.html')}")


def _print_segmentation_scores(metrics: dict[str, Any]) -> None:
    from dgwseg.inference.evaluation import has_low_labeled_fraction, is_recall_only
    from dgwseg.reporting.evaluation import select_headline_scores

    if has_low_labeled_fraction(metrics):
        print(f"The labels look partial: about {metrics['labelled_share']:.0%} of the clear grits have one.")
    if is_recall_only(metrics):
        print(
            f"Only recall can be measured, on {metrics['labelled_grits']} labelled grits: the labels cover no "
            "background. Label every grit inside one region, and mark it as Checked."
        )
    print("On simulated wheels:" if metrics["simulated"] else "Scores:")
    for name, description in select_headline_scores(metrics).items():
        line = f"  {description.title:<28}{metrics[name]:.3f}"
        if interval := metrics["intervals"].get(name):
            line += f"  (95%: {interval[0]:.3f} to {interval[1]:.3f})"
        print(line)
    print("Grits:", ", ".join(f"{count} {error_type}" for error_type, count in metrics["mistakes"].items()))
    if ood_images := [f"{name} ({', '.join(reasons)})" for name, reasons in metrics["unsuitable"].items()]:
        print(f"The model does not suit {format_list(ood_images)}.")


def main() -> None:
    run_app("evaluate", EvaluateConfig, run_command)
