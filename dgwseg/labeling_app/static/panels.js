// Everything around the canvas that shows the editor's state.

import { createElement, createIcon, requestJson, showNotification } from "/web/dom.js";
import { createBox } from "/web/geometry.js";
import { WEAR_FLAT_CLASS } from "./scene.js";
import { FLAT_COLOR, LABEL_COLOR } from "./styles.js";
import { formatNumber, getElement, renderOnChange, showButtons, showState } from "./widgets.js";

const FRAME_HINT =
  "In the white frame, put right what the model has got wrong. Then press Enter to mark it as checked.";
const MAX_SCALE_BAR_LENGTH = 160;

export function renderPanels(editor) {
  const { state, scene } = editor;
  const position = state.images.findIndex(({ name }) => name === editor.imageName) + 1;
  document.title = `${state.title ?? ""} – dgwseg`;
  getElement("project-title").textContent = state.title ?? "dgwseg";
  getElement("image-title").textContent = position
    ? `${editor.imageName}  (${position} of ${state.images.length})`
    : "";
  getElement("hint").textContent = editor.frame ? FRAME_HINT : editor.tool.hint;
  getElement("image-error").hidden = !state.imageError;
  getElement("image-error-text").textContent = state.imageError ?? "";
  getElement("label-count").textContent = scene.labelCount;
  getElement("proposal-count").textContent = scene.proposalCount;
  renderCursor(editor);
  renderSaveState(editor);
  renderProposalState(editor);
  renderSamState(editor);
  renderPixelSize(editor);
  renderSpecimen(editor);
  renderTraining(editor);
  renderClasses(editor);
  renderThumbnails(editor);
  renderScaleBar(editor);
}

/** Draw a bar of 1, 2 or 5 times a power of ten, in µm if the pixel size is known. */
export function renderScaleBar({ state, viewer }) {
  const element = getElement("scale-bar");
  element.hidden = !viewer.image;
  if (!viewer.image) return;
  const pixelSize = state.pixelSize?.valueUm;
  const unitsPerScreenPixel = viewer.resolution * (pixelSize ?? 1);
  const maxLength = MAX_SCALE_BAR_LENGTH * unitsPerScreenPixel;
  const power = 10 ** Math.floor(Math.log10(maxLength));
  const length = power * ([5, 2].find((factor) => factor * power <= maxLength) ?? 1);
  const physicalText = length >= 1000 ? `${formatNumber(length / 1000)} mm` : `${formatNumber(length)} µm`;
  const text = pixelSize ? physicalText : `${formatNumber(length)} px`;
  element.style.setProperty("--length", `${length / unitsPerScreenPixel}px`);
  renderOnChange(element, text, () => [text]);
}

function renderCursor({ tool, brushDiameter, viewer }) {
  const canvas = getElement("canvas");
  canvas.dataset.tool = viewer.isPanMode ? "pan" : tool.id;
  const radius = brushDiameter / 2;
  const circle = (color, width) =>
    `<circle cx='${radius}' cy='${radius}' r='${radius - 1.5}' fill='none' stroke='${color}' stroke-width='${width}'/>`;
  const image = `<svg xmlns='http://www.w3.org/2000/svg' width='${brushDiameter}' height='${brushDiameter}'>${circle("black", 3)}${circle("white", 1)}</svg>`;
  canvas.style.cursor = tool.isBrush ? `url("data:image/svg+xml,${image}") ${radius} ${radius}, crosshair` : "";
}

function renderSaveState({ connection, queue, state }) {
  const count = queue.pending.size;
  if (!connection.isOpen && state.projectId) {
    const suffix = count ? ` Unsaved edits are kept: ${count}.` : "";
    showState("save-state", "error", `The program has ended. Start it again.${suffix}`);
  } else if (count || !connection.isOpen) showState("save-state", "busy", count ? "Saving…" : "Connecting…");
  else showState("save-state", "ok", "Saved");
}

function renderProposalState({ state }) {
  const { error, pendingTiles, finishedCount } = state.proposalProgress ?? {};
  if (state.imageError || (pendingTiles?.length === 0 && !error)) showState("proposal-state");
  else if (error) showState("proposal-state", "error", `There are no proposals. ${error}`);
  else {
    const percentage = pendingTiles
      ? ` ${Math.round((100 * finishedCount) / (finishedCount + pendingTiles.length))}%`
      : "";
    showState("proposal-state", "busy", `Finding grits…${percentage}`);
  }
}

function renderSamState({ state: { sam, imageError }, tool, prompter, viewer }) {
  if (tool.id !== "grit" || !viewer.image || imageError) showState("sam-state");
  else if (sam?.state === "error") showState("sam-state", "error", `${sam.text} Until then, use Draw.`);
  else if (!prompter.view) showState("sam-state", "plain", "Zoom in to click grits.");
  else if (!sam || sam.state === "loading") showState("sam-state", "busy", "Loading the model for clicks…");
  else if (sam.state === "ready" && `${sam.bounds}` === `${prompter.view}`)
    showState("sam-state", "ok", "Ready for clicks");
  else if (sam.state === "embedding") showState("sam-state", "busy", "Preparing this view for clicks…");
  else showState("sam-state", "plain", "A click may take a moment here.");
}

function renderPixelSize(editor) {
  const { pixelSize, imageError } = editor.state;
  const { valueUm, source, question, offers = [], barImage, barText } = pixelSize ?? {};
  if (!pixelSize) showState("pixel-size", "busy", imageError ? "" : "Reading…");
  else if (question) showState("pixel-size", "warning", question);
  else if (!valueUm) showState("pixel-size", "warning", "Unknown. Measure the scale bar to get sizes in µm.");
  else {
    const origin = { table: "", "scale bar": `, from its scale bar of ${barText}` }[source] ?? `, from its ${source}`;
    showState("pixel-size", "ok", `${formatNumber(valueUm)} µm per pixel${origin}`);
  }
  const image = getElement("scale-bar-image");
  image.hidden = !barImage;
  if (barImage && image.src !== barImage) image.src = barImage;
  showButtons("pixel-size-actions", [
    ...offers.map((offer) => ({
      title: `Use ${formatNumber(offer.valueUm)} µm, from the ${offer.source}`,
      valueUm: offer.valueUm,
      onclick: () => editor.submit("pixelSize", { images: [editor.imageName], pixelSizeUm: offer.valueUm }),
    })),
    pixelSize &&
      !valueUm && { title: "Measure the bar", icon: "ruler", key: "L", onclick: () => editor.selectTool("scale") },
  ]);
}

function renderSpecimen(editor) {
  const { scene } = editor;
  const isEmpty = (geometry) => !(geometry.coordinates ?? geometry.geometries).flat().length;
  const isOutlined = scene.specimenShapeCount > 0;
  const isUnclear = scene.detected && !isEmpty(scene.detected.unclear);
  const hasBackground = scene.detected && !isEmpty(scene.detected.excluded);
  if (!scene.detected) showState("specimen-state");
  else if (isUnclear) showState("specimen-state", "warning", "Is the amber area a part of the specimen?");
  else if (isOutlined) showState("specimen-state", "ok", "As you outlined it");
  else showState("specimen-state", "ok", hasBackground ? "The darkened area is left out." : "The whole image");
  const createEdit = (title, mode, getGeometry) => ({
    title,
    onclick: () => editor.editSpecimen(mode, getGeometry?.()),
  });
  showButtons("specimen-actions", [
    isUnclear && createEdit("Yes", "add", () => scene.detected.unclear),
    isUnclear && createEdit("No", "subtract", () => scene.detected.unclear),
    scene.detected && { title: "Correct", onclick: () => editor.selectTool("specimen") },
    hasBackground &&
      !isOutlined &&
      !isUnclear &&
      createEdit("Use it all", "replace", () => createBox(editor.viewer.imageBounds)),
    isOutlined && createEdit("Detect again", "detect"),
  ]);
}

function renderTraining(editor) {
  const { training, proposalProgress } = editor.state;
  const state = { error: "error", training: "busy" }[training?.state];
  showState("training-state", state, state === "busy" ? `Training. ${training.text}` : training?.text);
  Object.assign(getElement("training-progress"), { hidden: state !== "busy", value: training?.progress ?? 0 });
  const restartTraining = () =>
    requestJson("api/restart-training", {}).catch((error) => showNotification(error.message));
  showButtons("model-actions", [
    state === "error" && { title: "Train again", icon: "refresh-cw", onclick: restartTraining },
    proposalProgress?.hasNewerModel && {
      title: "Show the new proposals",
      icon: "sparkles",
      className: "primary",
      onclick: () => editor.useLatestModel(),
    },
  ]);
}

function renderClasses(editor) {
  const rows = [
    { name: "", title: "No class", color: LABEL_COLOR, key: "0" },
    ...editor.state.classes.map((item, index) => ({ ...item, title: item.name, key: index < 9 ? `${index + 1}` : "" })),
    { name: WEAR_FLAT_CLASS, title: "Wear flats within grits", color: FLAT_COLOR, key: "Y" },
  ];
  const createRow = ({ name, title, color, key, count }) => {
    const isSelecting = () => editor.selection.shapes.length && name !== WEAR_FLAT_CLASS;
    const onclick = () => (isSelecting() ? editor.applyClass(name) : editor.setActiveClass(name));
    return createElement(
      "button",
      { type: "button", onclick, ariaLabel: title, ariaPressed: `${name === editor.activeClass}` },
      createElement("kbd", {}, key),
      createElement("span", { className: "swatch", style: `background: ${color}` }),
      title,
      createElement("span", { className: "count" }, `${count || ""}`),
    );
  };
  renderOnChange(getElement("classes"), [rows, editor.activeClass], () => rows.map(createRow));
  showState("class-state", editor.state.classifier?.state, editor.state.classifier?.text);
}

/** Return the length of the whole words with which all of several names start. */
function getCommonPrefixLength(names) {
  const prefixes = [...(names[0] ?? "").matchAll(/[\s_/-]+/g)].map((match) =>
    names[0].slice(0, match.index + match[0].length),
  );
  return names.length > 1
    ? (prefixes.findLast((prefix) => names.every((name) => name.startsWith(prefix)))?.length ?? 0)
    : 0;
}

function renderThumbnails(editor) {
  const { images, proposalProgress, imageError } = editor.state;
  // Decoding the other images would delay the first proposals.
  const canLoadImages = proposalProgress?.finishedCount || proposalProgress?.error || imageError;
  const strip = getElement("thumbnails");
  const prefixLength = getCommonPrefixLength(images.map(({ name }) => name));
  const createThumbnail = ({ name }) =>
    createElement(
      "button",
      { type: "button", title: name, ariaLabel: name, onclick: () => editor.openImage(name) },
      createElement("img", { alt: "", loading: "lazy", fetchPriority: "low" }),
      createElement("span", { className: "name" }, name.slice(prefixLength)),
      createElement("span", { className: "badge" }),
    );
  renderOnChange(
    strip,
    images.map(({ name }) => name),
    () => images.map(createThumbnail),
  );
  for (const [index, { name, gritCount, isDone, error }] of images.entries()) {
    const button = strip.children[index];
    if (canLoadImages && !button.firstChild.src) button.firstChild.src = `images/${index}/thumbnail`;
    const isCurrent = name === editor.imageName;
    if (isCurrent && button.ariaCurrent !== "true") button.scrollIntoView({ block: "nearest", inline: "nearest" });
    button.ariaCurrent = `${isCurrent}`;
    const icon = (error && "triangle-alert") || (isDone && "check");
    renderOnChange(button.lastChild, [icon, gritCount], () =>
      [icon && createIcon(icon), gritCount && `${gritCount}`].filter(Boolean),
    );
  }
}
