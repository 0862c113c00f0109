// How each kind of shape is drawn. An appearance has a `color`, and may have a `width`, a `fill` and a `lineDash`.

import { Stroke, Style } from "/web/vendor/openlayers.js";
import { createOutlineStyle } from "/web/viewer.js";

export const LABEL_COLOR = "#22e6ff";
export const FLAT_COLOR = "#ff5ce1";
const PROPOSAL_COLOR = "#ffe14d";
const MARK_APPEARANCES = {
  bond: { color: "#ff9d42", width: 1, fill: "#ff9d4240" },
  checked: { color: "#4ade80", width: 2 },
  rejected: { color: "#ff6b6b", width: 1, lineDash: [2, 4] },
  ignored: { color: "#c3c9d2", width: 1, fill: "#00000070" },
  background: { color: "#b794ff", fill: "#1012159c" },
};

/** The OpenLayers styles of everything but labels and proposals. */
export const STYLES = {
  background: createOutlineStyle(MARK_APPEARANCES.background.color, MARK_APPEARANCES.background),
  unclear: createOutlineStyle("#fbbf24", { width: 2, fill: "#fbbf2438", lineDash: [8, 6] }),
  pending: createOutlineStyle("#ffffff", { fill: "#22e6ff50", lineDash: [4, 3] }),
  pendingRegion: createOutlineStyle("#ffffff", { lineDash: [4, 3] }),
  pendingRemoval: createOutlineStyle("#ff6b6b", { fill: "#ff6b6b70", lineDash: [4, 3] }),
  preview: createOutlineStyle("#ffffff", { width: 1, fill: "#ffffff38" }),
  selected: createOutlineStyle("#ffffff", { width: 2.5, fill: "#ffffff20" }),
  vertex: createOutlineStyle("#ffffff", { radius: 3 }),
  positivePoint: createOutlineStyle("#4ade80"),
  negativePoint: createOutlineStyle("#ff6b6b"),
  frame: createOutlineStyle("#ffffff", { width: 2 }),
};

/** Return the style of a round brush stroke whose diameter is in CSS pixels. */
export function createBrushStyle(diameter) {
  return new Style({ stroke: new Stroke({ color: "#ffffff80", width: diameter }) });
}

/** Return the appearance of a label or a proposal. `classColors` maps a class's name to its colour. */
export function getAppearance({ kind, className, isProposal }, classColors) {
  if (kind in MARK_APPEARANCES) return MARK_APPEARANCES[kind];
  const defaultColor = isProposal ? PROPOSAL_COLOR : LABEL_COLOR;
  const color = kind === "flat" ? FLAT_COLOR : (classColors.get(className) ?? defaultColor);
  if (isProposal) return { color, lineDash: className ? [4, 3] : [] };
  return { color, width: 2, fill: `${color}30` };
}
