// The tools, and the command that each makes of a click or a stroke.

import { showNotification } from "/web/dom.js";
import { createPolygon } from "/web/geometry.js";
import { extent } from "/web/vendor/openlayers.js";
import { showScaleDialog } from "./dialogs.js";
import { toTarget } from "./scene.js";

const OUTLINE_KINDS = ["grit", "flat"];
const MARK_KINDS = ["bond", "rejected", "ignored", "checked"];

const createLine = (points) => ({ type: "LineString", coordinates: points });

/** Return the shape at a click, preferring outlines to marks, or the outlines in a box. */
function findShapes({ scene, outlineKinds }, { points: [point], bounds, isClick }) {
  if (!isClick) return scene.findInBox(bounds, outlineKinds.includes("flat") ? outlineKinds : OUTLINE_KINDS);
  return [scene.findAt(point, OUTLINE_KINDS) ?? scene.findAt(point, MARK_KINDS)].filter(Boolean);
}

function requireDrag(apply) {
  return (editor, stroke) => (stroke.isClick ? showNotification(editor.tool.hint) : apply(editor, stroke));
}

function applyBrush(editor, { points, altKey }) {
  const { scene, outlineKinds } = editor;
  const targets = scene.findAlong(points, outlineKinds).slice(0, 1);
  const content = { geometry: createLine(points), radius: editor.brushRadius };
  if (!altKey) editor.submitOutline("paint", content, targets);
  else if (targets.length) editor.submit("erase", { ...content, targets: targets.map(toTarget) });
}

function applyAlongLine(type) {
  return requireDrag((editor, { points }) => {
    const targets = editor.scene.findAlong(points, editor.outlineKinds).map(toTarget);
    editor.submit(type, { geometry: createLine(points), targets });
  });
}

export const TOOLS = [
  {
    id: "select",
    title: "Select",
    key: "V",
    icon: "mouse-pointer-2",
    hint: "Click or drag to select, and add with Shift. Drag a selected outline's vertices, or press Delete or Enter.",
    preview: "box",
    apply: (editor, stroke) => editor.selection[stroke.shiftKey ? "toggle" : "set"](findShapes(editor, stroke)),
  },
  {
    id: "grit",
    title: "Grit",
    key: "G",
    icon: "wand-sparkles",
    hint: "Click a grit, or drag a box around it. Then Shift-click adds to its outline, and Alt-click takes away.",
    preview: "box",
    apply: (editor, stroke) => editor.prompter.applyStroke(stroke),
  },
  {
    id: "draw",
    title: "Draw",
    key: "D",
    icon: "lasso",
    hint: "Draw round a grit. That replaces an outline that is there.",
    preview: "path",
    apply: requireDrag((editor, { points }) => {
      const shapes = editor.scene.findInBox(extent.boundingExtent(points), editor.outlineKinds);
      const labels = shapes.filter((shape) => !shape.isProposal);
      editor.submitOutline("draw", { geometry: createPolygon(points) }, labels);
    }),
  },
  {
    id: "brush",
    title: "Brush",
    key: "E",
    icon: "brush",
    hint: "Paint from inside an outline to extend it, or with Alt to take away. [ and ] set the brush's size.",
    preview: "path",
    isBrush: true,
    apply: applyBrush,
  },
  {
    id: "accept",
    title: "Accept",
    key: "A",
    icon: "check",
    hint: "Click a proposal that is right, or drag a box over several.",
    preview: "box",
    apply: (editor, stroke) => editor.acceptShapes(findShapes(editor, stroke)),
  },
  {
    id: "delete",
    title: "Delete",
    key: "X",
    icon: "trash-2",
    hint: "Click a label to delete it, or a proposal to reject it. Or drag a box over several.",
    preview: "box",
    apply: (editor, stroke) => editor.submitForShapes("delete", findShapes(editor, stroke)),
  },
  {
    id: "cut",
    title: "Cut",
    key: "K",
    icon: "scissors",
    hint: "Draw a line right across an outline, to part two grits.",
    preview: "path",
    apply: applyAlongLine("cut"),
  },
  {
    id: "merge",
    title: "Merge",
    key: "M",
    icon: "merge",
    hint: "Draw a line through the outlines that are one grit.",
    preview: "path",
    apply: applyAlongLine("merge"),
  },
  {
    id: "bond",
    title: "Bond",
    key: "B",
    icon: "paint-roller",
    hint: "Paint over what is surely no grit, above all where the model is wrong.",
    preview: "path",
    isBrush: true,
    apply: (editor, { points }) => editor.submit("bond", { geometry: createLine(points), radius: editor.brushRadius }),
  },
  {
    id: "checked",
    title: "Checked",
    key: "C",
    icon: "square-check-big",
    hint: "Drag a box in which every grit has a label or a proposal. Its proposals are accepted.",
    preview: "box",
    apply: requireDrag((editor, { bounds }) => editor.checkRegion(bounds)),
  },
  {
    id: "specimen",
    title: "Specimen",
    key: "S",
    icon: "crop",
    hint: "Draw round the specimen. With Shift you add an area to it, and with Alt you take one away.",
    preview: "path",
    apply: requireDrag((editor, { points, shiftKey, altKey }) => {
      editor.editSpecimen((altKey && "subtract") || (shiftKey && "add") || "replace", createPolygon(points));
    }),
  },
  {
    id: "scale",
    title: "Scale bar",
    key: "L",
    icon: "ruler",
    hint: "Drag from one end of the scale bar to the other.",
    preview: "line",
    apply: requireDrag((editor, { bounds }) => {
      showScaleDialog(editor, Math.hypot(extent.getWidth(bounds), extent.getHeight(bounds)));
    }),
  },
  {
    id: "pan",
    title: "Pan",
    key: "P",
    icon: "hand",
    hint: "Drag to move the image. With any tool, drag with the right button or with Space, and zoom with the wheel.",
    preview: null,
  },
];
