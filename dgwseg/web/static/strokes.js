// Clicks and drags with the primary button. A drag continues outside the canvas, and Escape cancels it.

import { createBox, flipCoordinates, getBoxBounds } from "./geometry.js";
import { Pointer } from "./vendor/openlayers.js";
import { createFeature, createOutlineStyle } from "./viewer.js";

/** A stroke that stays within this many CSS pixels of its start is a click. */
const MAX_CLICK_DISTANCE = 5;
const PREVIEW_STYLE = createOutlineStyle("#ffffff");
const PREVIEW_GEOMETRIES = {
  box: (points) => createBox(getBoxBounds(points[0], points.at(-1))),
  line: (points) => ({ type: "LineString", coordinates: [points[0], points.at(-1)] }),
  path: (points) => ({ type: "LineString", coordinates: points }),
};

export class StrokeInput {
  /** How a drag is drawn: "box", "line" or "path". With null, there is no input. */
  preview = "path";
  previewStyle = PREVIEW_STYLE;
  #points = null;
  #isClick = true;
  #source;

  /** `onStroke` receives `{points, bounds, isClick, shiftKey, altKey}`. `bounds` spans the first and last point. */
  constructor(viewer, onStroke) {
    this.#source = viewer.addLayer(() => this.previewStyle).getSource();
    const getPoint = (event) => flipCoordinates(event.coordinate).map((value) => Math.round(value * 100) / 100);
    const interaction = new Pointer({
      handleDownEvent: (event) => {
        this.cancel();
        if (!viewer.image || !this.preview || viewer.isPanMode || event.originalEvent.button !== 0) return false;
        this.#points = [getPoint(event)];
        this.#isClick = true;
        return true;
      },
      handleDragEvent: (event) => this.#extend(getPoint(event), viewer.resolution),
      handleUpEvent: (event) => {
        this.#extend(getPoint(event), viewer.resolution);
        const points = this.#points;
        this.cancel();
        if (points && event.originalEvent.type !== "pointercancel") {
          const { shiftKey, altKey } = event.originalEvent;
          const bounds = getBoxBounds(points[0], points.at(-1));
          onStroke({ points, bounds, isClick: this.#isClick, shiftKey, altKey });
        }
        return false;
      },
    });
    viewer.map.addInteraction(interaction);
    const cancelOnEscape = (event) => {
      if (event.key !== "Escape" || !this.isActive) return;
      this.cancel();
      event.stopImmediatePropagation();
    };
    window.addEventListener("keydown", cancelOnEscape, { capture: true });
  }

  get isActive() {
    return this.#points !== null;
  }

  cancel() {
    this.#points = null;
    this.#source.clear();
  }

  #extend(point, resolution) {
    if (!this.#points) return;
    this.#points.push(point);
    const [startX, startY] = this.#points[0];
    this.#isClick &&= Math.hypot(point[0] - startX, point[1] - startY) < MAX_CLICK_DISTANCE * resolution;
    this.#source.clear();
    if (!this.#isClick) this.#source.addFeature(createFeature(PREVIEW_GEOMETRIES[this.preview](this.#points)));
  }
}
