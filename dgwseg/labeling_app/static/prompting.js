// The Grit tool: outlines from clicks and boxes, their preview under the pointer, and clicks that refine them.

import { showNotification } from "/web/dom.js";
import { flipCoordinates, readGeometry } from "/web/geometry.js";
import { extent } from "/web/vendor/openlayers.js";
import { createFeature } from "/web/viewer.js";
import { toTarget } from "./scene.js";
import { STYLES } from "./styles.js";

const PREVIEW_DELAY_MILLISECONDS = 60;
/** A preview stands for the clicks within this many CSS pixels of its point. */
const PREVIEW_RADIUS = 8;
const DEFAULT_MAX_VIEW_SIZE = 2048;
/** The size of the view that is embedded for a box in a wider view, relative to the box. */
const BOX_CONTEXT_FACTOR = 12;

const isWithin = ([x1, y1], [x2, y2], distance) => Math.hypot(x1 - x2, y1 - y2) <= distance;

export class Prompter {
  #editor;
  #source;
  /** The outline that further clicks refine: `{id, points, negativePoints, box}`. */
  #current = null;
  #preview = null;
  #requestedPoint = null;
  #timer = null;

  constructor(editor) {
    this.#editor = editor;
    this.#source = editor.viewer.addLayer((feature) => feature.get("style")).getSource();
  }

  /** The visible bounds in whole pixels, or null if the grits are too small there for a click to select one. */
  get view() {
    const bounds = this.#editor.viewer.visibleBounds.map(Math.round);
    return Math.max(extent.getWidth(bounds), extent.getHeight(bounds)) <= this.#maxViewSize ? bounds : null;
  }

  get hasPreview() {
    return Boolean(this.#preview?.geometry);
  }

  reset() {
    this.#current = null;
    this.#preview = null;
    this.#draw();
  }

  /** Forget the request in flight, whose answer a closed connection will not bring. */
  abandonRequest() {
    this.#requestedPoint = null;
  }

  applyStroke({ points: [point], bounds, isClick, shiftKey, altKey }) {
    const editor = this.#editor;
    const { viewer, scene, outlineKinds } = editor;
    if (!isClick) {
      const size = BOX_CONTEXT_FACTOR * Math.max(extent.getWidth(bounds), extent.getHeight(bounds));
      const context = extent.getIntersection(extent.buffer(bounds, size / 2), viewer.visibleBounds).map(Math.round);
      const targets = scene.findInBox(bounds, outlineKinds).filter((shape) => !shape.isProposal);
      const id = editor.submitOutline("prompt", { box: bounds, view: this.view ?? context }, targets);
      this.#current = { id, box: bounds, points: [], negativePoints: [] };
    } else if (!extent.containsCoordinate(viewer.imageBounds, point)) {
      this.#current = null;
    } else if (!this.view) {
      viewer.fitBounds(extent.buffer([...point, ...point], this.#maxViewSize / 8), { duration: 200 });
      showNotification("The grits were too small to click. Click the grit again in this closer view.");
    } else if (shiftKey || altKey) {
      this.#refine(point, altKey);
    } else {
      this.#addGrit(point);
    }
    this.#preview = null;
    this.#draw();
  }

  /** Request a preview once the pointer rests. */
  schedulePreview() {
    if (this.#preview && !this.#isNearPointer(this.#preview.point)) {
      this.#preview = null;
      this.#draw();
    }
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#requestPreview(), PREVIEW_DELAY_MILLISECONDS);
  }

  receivePreview({ geometry }) {
    const point = this.#requestedPoint;
    this.#requestedPoint = null;
    if (point && this.#canPreview() && this.#isNearPointer(point)) {
      this.#preview = { point, geometry };
      this.#draw();
    } else {
      this.schedulePreview();
    }
  }

  get #maxViewSize() {
    return this.#editor.state.proposalProgress?.maxPromptViewSize ?? DEFAULT_MAX_VIEW_SIZE;
  }

  #findLabel(point) {
    const shape = this.#editor.scene.findAt(point, this.#editor.outlineKinds);
    return shape && !shape.isProposal ? shape : null;
  }

  #addGrit(point) {
    const editor = this.#editor;
    let id = this.#findLabel(point)?.id;
    if (id) {
      showNotification("That grit has an outline. Shift-click adds to it, and Alt-click takes away.");
    } else {
      const geometry = this.#preview?.geometry;
      const isPreviewed = geometry && readGeometry(geometry).intersectsCoordinate(flipCoordinates(point));
      // The server is already working on the point of a requested preview.
      const isRequested = this.#requestedPoint && isWithin(point, this.#requestedPoint, editor.viewer.resolution);
      id = isPreviewed
        ? editor.submitOutline("draw", { geometry })
        : editor.submitOutline("prompt", { points: [isRequested ? this.#requestedPoint : point], view: this.view });
    }
    this.#current = { id, points: [point], negativePoints: [] };
  }

  #refine(point, isNegative) {
    const editor = this.#editor;
    const { scene, queue } = editor;
    const shapeAtPoint = scene.findAt(point, editor.outlineKinds);
    const hasCurrent = this.#current && (scene.getShape(this.#current.id) || queue.pending.has(this.#current.id));
    if (shapeAtPoint && shapeAtPoint.id !== this.#current?.id && (isNegative || !hasCurrent)) {
      const polygon = readGeometry(shapeAtPoint.geometry);
      const interior = polygon.getInteriorPoint?.().getCoordinates();
      this.#current = {
        id: shapeAtPoint.id,
        points: [interior ? flipCoordinates(interior) : point],
        negativePoints: [],
      };
    } else if (!hasCurrent) {
      return showNotification("Click a grit first. Then Shift-click adds to its outline, and Alt-click takes away.");
    }
    const key = isNegative ? "negativePoints" : "points";
    this.#current = { ...this.#current, [key]: [...this.#current[key], point] };
    const { id, ...prompt } = this.#current;
    editor.submit("refine", { ...prompt, view: this.view, targets: [toTarget(scene.getShape(id) ?? { id })] });
  }

  #isNearPointer(point) {
    const { pointer, viewer } = this.#editor;
    return pointer && isWithin(pointer, point, PREVIEW_RADIUS * viewer.resolution);
  }

  #canPreview() {
    const { pointer, viewer, tool, state, queue, strokes } = this.#editor;
    const isReady = tool.id === "grit" && state.sam?.state === "ready" && !queue.pending.size && !strokes.isActive;
    const isOnImage = isReady && pointer && viewer.image && extent.containsCoordinate(viewer.imageBounds, pointer);
    return isOnImage && `${state.sam.bounds}` === `${this.view}` && !this.#findLabel(pointer);
  }

  #requestPreview() {
    if (this.#requestedPoint || this.#preview || !this.#canPreview()) return;
    const { connection, imageName, pointer, activeClass } = this.#editor;
    const request = { type: "preview", image: imageName, points: [pointer], view: this.view, className: activeClass };
    if (connection.send(request)) this.#requestedPoint = pointer;
  }

  #draw() {
    this.#source.clear();
    const addFeature = (geometry, style) => this.#source.addFeature(createFeature(geometry, { style }));
    if (this.#preview?.geometry) addFeature(this.#preview.geometry, STYLES.preview);
    const { points = [], negativePoints = [] } = this.#current ?? {};
    if (points.length + negativePoints.length < 2 && !this.#current?.box) return;
    for (const coordinates of points) addFeature({ type: "Point", coordinates }, STYLES.positivePoint);
    for (const coordinates of negativePoints) addFeature({ type: "Point", coordinates }, STYLES.negativePoint);
  }
}
