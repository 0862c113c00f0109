// One tab's state, and the operations that its tools, keys and buttons share. It fires "change" for the panels.

import { requestJson, showNotification } from "/web/dom.js";
import { createBox, flipCoordinates } from "/web/geometry.js";
import { StrokeInput } from "/web/strokes.js";
import { extent } from "/web/vendor/openlayers.js";
import { createFeature, ImageViewer } from "/web/viewer.js";
import { CommandQueue } from "./command_queue.js";
import { Connection } from "./connection.js";
import { Prompter } from "./prompting.js";
import { Scene, toTarget, WEAR_FLAT_CLASS } from "./scene.js";
import { Selection } from "./selection.js";
import { createBrushStyle, STYLES } from "./styles.js";
import { TOOLS } from "./tools.js";

/** The server learns of a view once it has not moved for this long. */
const VIEW_DELAY_MILLISECONDS = 350;
const IMAGE_STATE = { imageError: null, proposalProgress: null, pixelSize: null, sam: null };

export class Editor extends EventTarget {
  /** The latest value of each key that the server has sent. */
  state = { images: [], classes: [], form: {}, ...IMAGE_STATE };
  imageName = null;
  tool = null;
  /** The class of new outlines. The empty string is none. */
  activeClass = "";
  /** In CSS pixels. */
  brushDiameter = 16;
  /** The image coordinates under the mouse, or null. */
  pointer = null;
  /** The bounds of the suggested region, or null. */
  frame = null;
  #frameSource;
  #requestId = 0;
  #needsOpening = false;
  #viewTimer = null;
  #sentView = null;
  /** The view in which the user last edited with the proposals on screen. */
  #editedView = null;

  constructor(element) {
    super();
    this.viewer = new ImageViewer(element);
    this.scene = new Scene(this.viewer);
    this.#frameSource = this.viewer.addLayer(STYLES.frame).getSource();
    this.connection = new Connection({
      onOpen: (greeting) => this.#resume(greeting),
      onMessage: (message) => this.#receive(message),
      onClose: () => this.notify(),
    });
    this.queue = new CommandQueue(this.connection);
    this.queue.addEventListener("change", () => this.#showPending());
    this.prompter = new Prompter(this);
    this.strokes = new StrokeInput(this.viewer, (stroke) => this.isEditable && this.tool.apply(this, stroke));
    this.selection = new Selection(this.viewer, this.scene, (shape, geometry) => {
      this.submit("reshape", { geometry, targets: [toTarget(shape)] });
    });
    this.viewer.map.on("movestart", () => clearTimeout(this.#viewTimer));
    this.viewer.map.on("moveend", () => this.#scheduleView());
    this.viewer.map.on("pointermove", (event) => {
      this.pointer = flipCoordinates(event.coordinate);
      if (!event.dragging) this.prompter.schedulePreview();
    });
    element.addEventListener("pointerleave", () => {
      this.pointer = null;
      this.prompter.schedulePreview();
    });
    this.selectTool("grit");
    this.connection.connect();
  }

  get isEditable() {
    return Boolean(this.viewer.image && this.scene.detected && !this.state.imageError);
  }

  /** The kinds of shape that the outline tools edit. */
  get outlineKinds() {
    return [this.activeClass === WEAR_FLAT_CLASS ? "flat" : "grit"];
  }

  /** In image pixels. */
  get brushRadius() {
    return (this.brushDiameter / 2) * this.viewer.resolution;
  }

  notify() {
    this.dispatchEvent(new Event("change"));
  }

  selectTool(id) {
    this.tool = TOOLS.find((tool) => tool.id === id);
    this.strokes.cancel();
    this.strokes.preview = this.tool.preview;
    this.viewer.isPanMode = id === "pan";
    this.setBrushDiameter(this.brushDiameter);
    this.clearSelection();
    this.#scheduleView();
    this.notify();
  }

  setBrushDiameter(diameter) {
    this.brushDiameter = Math.min(Math.max(diameter, 4), 128);
    this.strokes.previewStyle = this.tool.isBrush ? createBrushStyle(this.brushDiameter) : STYLES.frame;
    this.notify();
  }

  clearSelection() {
    this.selection.set([]);
    this.prompter.reset();
  }

  /** Open an image, and show `bounds` or all of it. Nothing can be edited until it is on screen. */
  async openImage(name, bounds = null) {
    this.imageName = name;
    this.viewer.showImage(null);
    this.strokes.cancel();
    this.#setFrame(null);
    const requestId = this.#requestShapes();
    try {
      const image = await requestJson(`images/${this.state.images.findIndex((item) => item.name === name)}`);
      if (requestId !== this.#requestId) return;
      this.viewer.showImage(image);
      if (bounds) this.viewer.fitBounds(bounds, { padding: 0 });
      this.#scheduleView();
    } catch (error) {
      if (requestId === this.#requestId) this.state.imageError = error.message;
    }
    this.notify();
  }

  openAdjacentImage(offset) {
    const names = this.state.images.map(({ name }) => name);
    this.openImage(names.at((names.indexOf(this.imageName) + offset) % names.length));
  }

  async openNextRegion() {
    try {
      const { image, bounds } = await requestJson("api/next-region", {});
      if (image === this.imageName) this.useLatestModel();
      else await this.openImage(image);
      if (!this.viewer.image || image !== this.imageName) return;
      this.viewer.fitBounds(bounds, { padding: 70 });
      this.#setFrame(bounds);
    } catch (error) {
      showNotification(error.message);
    }
  }

  useLatestModel() {
    if (!this.state.proposalProgress?.hasNewerModel) return;
    this.state.proposalProgress = { ...this.state.proposalProgress, hasNewerModel: false, pendingTiles: null };
    this.connection.send({ type: "useLatestModel" });
    this.#sentView = null;
  }

  /** Queue a command for the open image, and return its id. */
  submit(type, content) {
    this.scene.isVisible = true;
    this.#editedView = this.viewer.image && this.viewer.visibleBounds;
    return this.queue.submit({ type, image: this.imageName, ...content });
  }

  /** Queue a command that makes an outline of the active class. */
  submitOutline(type, content, shapes = []) {
    return this.submit(type, { ...content, className: this.activeClass, targets: shapes.map(toTarget) });
  }

  submitForShapes(type, shapes, content = {}) {
    if (shapes.length && this.#requireVisibleOutlines())
      this.submit(type, { ...content, targets: shapes.map(toTarget) });
  }

  acceptShapes(shapes) {
    this.submitForShapes(
      "accept",
      shapes.filter((shape) => shape.isProposal),
    );
  }

  /** Mark a box as checked and accept its proposals, provided that they are on screen. */
  checkRegion(bounds) {
    if (!this.isEditable || !this.#requireVisibleOutlines()) return;
    const pendingTiles = this.state.proposalProgress?.pendingTiles;
    if (!pendingTiles || pendingTiles.some((tile) => extent.intersects(tile, bounds))) {
      return showNotification("The proposals for that region have not arrived yet. Check it when they have.");
    }
    const proposals = this.scene.findInBox(bounds, ["grit", "flat"]).filter((shape) => shape.isProposal);
    this.submit("check", { geometry: createBox(bounds), targets: proposals.map(toTarget) });
    this.#setFrame(null);
  }

  checkImage() {
    if (!this.isEditable) return;
    const { viewer } = this;
    if (extent.equals(viewer.visibleBounds, viewer.imageBounds)) return this.checkRegion(viewer.imageBounds);
    viewer.fitBounds(viewer.imageBounds);
    showNotification("This is the whole image. If every grit has an outline, mark it as done again.");
  }

  /** `mode` is "replace", "add", "subtract" or "detect". */
  editSpecimen(mode, geometry = null) {
    if (this.isEditable) this.submit("specimen", { mode, geometry, excluded: this.scene.detected.excluded });
  }

  /** Give a class to the selection or to the grit under the pointer. Without either, give it to new outlines. */
  applyClass(className) {
    const selected = this.selection.shapes;
    const hovered = this.isEditable && this.pointer && this.scene.findAt(this.pointer, ["grit"]);
    if (selected.length || hovered)
      this.submitForShapes("classify", selected.length ? selected : [hovered], { className });
    else this.setActiveClass(className);
  }

  setActiveClass(className) {
    this.activeClass = className;
    this.prompter.reset();
    this.notify();
  }

  /** `stackName` is "undo" or "redo". The step's image is opened, so that its effect is seen. */
  revertStep(stackName) {
    this.prompter.reset();
    const name = this.queue.revert(stackName);
    if (name && name !== this.imageName) this.openImage(name);
  }

  toggleOutlines() {
    this.scene.isVisible = !this.scene.isVisible;
    this.notify();
  }

  #requireVisibleOutlines() {
    if (this.scene.isVisible) return true;
    this.toggleOutlines();
    showNotification("The outlines were hidden, so nothing was changed.");
    return false;
  }

  #setFrame(bounds) {
    this.frame = bounds;
    this.#frameSource.clear();
    if (bounds) this.#frameSource.addFeature(createFeature(createBox(bounds)));
    this.notify();
  }

  #requestShapes() {
    Object.assign(this.state, IMAGE_STATE);
    this.#sentView = null;
    this.#editedView = null;
    this.scene.clear();
    this.clearSelection();
    this.connection.send({ type: "open", image: this.imageName, requestId: ++this.#requestId });
    this.#showPending();
    return this.#requestId;
  }

  #resume({ projectId, title }) {
    Object.assign(this.state, { projectId, title });
    this.prompter.abandonRequest();
    this.queue.resume(projectId);
    this.#needsOpening = true;
  }

  #receive({ preview, results, requestId, labels, proposals, detected, ...values }) {
    if (preview) return this.prompter.receivePreview(preview);
    if (requestId === this.#requestId) {
      this.scene.applyChanges({ labels, proposals, detected });
      if (labels || proposals || results) this.selection.refresh();
    } else {
      for (const key of Object.keys(IMAGE_STATE)) delete values[key];
    }
    Object.assign(this.state, values);
    if (values.classes) this.scene.setClassColors(values.classes);
    if (results) this.queue.acknowledge(results);
    if (this.#needsOpening) this.#restoreView();
    if (values.proposalProgress) this.#scheduleView();
    if (values.sam || results) this.prompter.schedulePreview();
    this.notify();
  }

  /** Open the image and view that this tab had before a reload or a restart of the server. */
  #restoreView() {
    this.#needsOpening = false;
    const { name, bounds } = JSON.parse(sessionStorage.getItem(`view/${this.state.projectId}`)) ?? {};
    const isKnown = (imageName) => this.state.images.some((image) => image.name === imageName);
    if (this.viewer.image && isKnown(this.imageName)) this.#requestShapes();
    else if (isKnown(name)) this.openImage(name, bounds);
    else this.openImage(this.state.images[0].name);
  }

  #showPending() {
    this.scene.showPending(this.queue.getEffectiveCommands(this.imageName));
    this.notify();
  }

  #scheduleView() {
    clearTimeout(this.#viewTimer);
    if (!this.viewer.image) return;
    const view = { name: this.imageName, bounds: this.viewer.viewBounds };
    sessionStorage.setItem(`view/${this.state.projectId}`, JSON.stringify(view));
    this.#viewTimer = setTimeout(() => this.#sendView(), VIEW_DELAY_MILLISECONDS);
  }

  /** Tell the server where the user looks, if it has work to do there. */
  #sendView() {
    if (!this.viewer.image) return;
    const bounds = this.viewer.visibleBounds.map(Math.round);
    if (this.#editedView && !extent.intersects(this.#editedView, bounds)) this.useLatestModel();
    const needsEmbedding = this.tool.id === "grit" && this.prompter.view !== null;
    const isPredicting = this.state.proposalProgress?.pendingTiles?.length !== 0;
    const view = JSON.stringify({ needsEmbedding, bounds: needsEmbedding || isPredicting ? bounds : null });
    if (view !== this.#sentView && this.connection.send({ type: "view", ...JSON.parse(view) })) this.#sentView = view;
    this.notify();
  }
}
