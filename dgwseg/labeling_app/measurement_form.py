"""The fields of the Measure dialog, from typed text to a measurement's config."""

from collections.abc import Mapping

from dgwseg.config.measurement import Certificate, MeasurementConfig, Spec
from dgwseg.exceptions import InputError
from dgwseg.labeling_app.messages import parse_number


def parse_form(form: Mapping[str, str]) -> MeasurementConfig:
    """Return the config of a form. Raises `InputError`, with the field's title, for an invalid value."""

    def get_text(key: str) -> str | None:
        return form.get(key, "").strip() or None

    def get_number(key: str, title: str, affixes: str) -> float | None:
        text = get_text(key)
        return parse_number(text.strip(affixes), title) if text else None

    grade = get_text("grade")
    try:
        Spec(grade=grade)
    except InputError:
        raise InputError(f"Grade: “{grade}” is no FEPA grade, such as D126, or US mesh, such as 120/140.") from None
    spec = Spec(
        grade=grade,
        concentration=get_number("concentration", "Concentration", "Cc "),
        tolerance_percent=get_number("tolerance", "Tolerance", "±% ") or Spec.tolerance_percent,
    )
    geometry = get_text("geometry") or MeasurementConfig.geometry
    diameter_mm = get_number("diameter", "Diameter", " ") if geometry == "cylinder" else None
    return MeasurementConfig(
        surface=get_text("surface") or MeasurementConfig.surface,
        geometry=geometry,
        tool_diameter_um=diameter_mm and 1000 * diameter_mm,
        spec=spec,
        certificate=Certificate(order=get_text("order"), batch=get_text("batch"), operator=get_text("operator")),
    )
