// The layer of labels and proposals. It is a cached bitmap, so a pan does not draw it again, and a shape that is small
// on screen is drawn as a spot. OpenLayers' own vector layers take ten times as long for 20,000 shapes.

import { extent, ImageCanvasSource, ImageLayer } from "/web/vendor/openlayers.js";
import { CASING_COLOR } from "/web/viewer.js";

/** The bitmap's size relative to the canvas's. */
const IMAGE_RATIO = 1.8;
/** These three are in CSS pixels. */
const MIN_OUTLINED_SIZE = 10;
const MIN_SEGMENT_LENGTH = 2;
const POINT_RADIUS = 4;

export class ShapeLayer extends ImageLayer {
  #vectorSource;
  #getAppearance;
  #canvas = document.createElement("canvas");
  /** The arguments of the last drawing. While they stay the same, only `#changedExtent` is drawn again. */
  #drawnView = null;
  #changedExtent = extent.createEmpty();

  /** `getAppearance` gives the colours and the line of the shape of a feature of `vectorSource`. */
  constructor(vectorSource, getAppearance) {
    super();
    this.#vectorSource = vectorSource;
    this.#getAppearance = getAppearance;
    this.setSource(new ImageCanvasSource({ canvasFunction: (...view) => this.#draw(...view), ratio: IMAGE_RATIO }));
    vectorSource.on(["addfeature", "removefeature"], ({ feature }) => {
      extent.extend(this.#changedExtent, feature.getGeometry().getExtent());
      this.getSource().changed();
    });
    vectorSource.on("clear", () => this.redraw());
  }

  redraw() {
    this.#drawnView = null;
    this.getSource().changed();
  }

  #draw(bounds, resolution, pixelRatio, [width, height]) {
    const view = `${[bounds, resolution, pixelRatio]}`;
    const isPartial = view === this.#drawnView;
    if (!isPartial) Object.assign(this.#canvas, { width, height });
    const margin = 2 * POINT_RADIUS * resolution;
    const area = isPartial ? extent.getIntersection(extent.buffer(this.#changedExtent, margin), bounds) : bounds;
    this.#drawnView = view;
    this.#changedExtent = extent.createEmpty();
    if (extent.isEmpty(area)) return this.#canvas;

    // The cleared box has whole pixels, so that its edges leave no seam.
    const scale = pixelRatio / resolution;
    const corner = [area[0] - bounds[0], bounds[3] - area[3]].map((length) => Math.floor(length * scale));
    const box = [...corner, ...extent.getSize(area).map((length) => Math.ceil(length * scale) + 1)];
    const context = this.#canvas.getContext("2d");
    context.save();
    context.beginPath();
    context.rect(...box);
    context.clip();
    context.clearRect(...box);
    context.setTransform(scale, 0, 0, scale, -bounds[0] * scale, bounds[3] * scale);
    context.lineJoin = "bevel";
    this.#drawFeatures(context, this.#vectorSource.getFeaturesInExtent(extent.buffer(area, margin)), resolution);
    context.restore();
    return this.#canvas;
  }

  #drawFeatures(context, features, resolution) {
    let spotColor = null;
    for (const feature of features) {
      const shape = feature.get("shape");
      const appearance = this.#getAppearance(shape);
      const [left, bottom, right, top] = feature.getGeometry().getExtent();
      const size = Math.max(right - left, top - bottom);
      if (size > 0 && size < MIN_OUTLINED_SIZE * resolution) {
        if (spotColor !== appearance.color) context.fillStyle = appearance.color;
        spotColor = appearance.color;
        const side = Math.max(size / 2, 1.5 * resolution);
        context.fillRect((left + right - side) / 2, (-top - bottom - side) / 2, side, side);
      } else {
        spotColor = null;
        drawOutline(context, shape.geometry, appearance, resolution);
      }
    }
  }
}

function drawOutline(context, geometry, { color, width = 1.5, fill, lineDash = [] }, resolution) {
  context.beginPath();
  traceGeometry(context, geometry, resolution);
  if (fill) {
    context.fillStyle = fill;
    context.fill("evenodd");
  }
  for (const line of [
    { color: CASING_COLOR, width: width + 2, dashes: [] },
    { color, width, dashes: lineDash },
  ]) {
    context.strokeStyle = line.color;
    context.lineWidth = line.width * resolution;
    context.setLineDash(line.dashes.map((length) => length * resolution));
    context.stroke();
  }
}

function traceGeometry(context, { type, coordinates, geometries }, resolution) {
  if (geometries) {
    for (const member of geometries) traceGeometry(context, member, resolution);
  } else if (type.startsWith("Multi")) {
    for (const part of coordinates) traceGeometry(context, { type: type.slice(5), coordinates: part }, resolution);
  } else if (type === "Point") {
    context.moveTo(coordinates[0] + POINT_RADIUS * resolution, coordinates[1]);
    context.arc(coordinates[0], coordinates[1], POINT_RADIUS * resolution, 0, 2 * Math.PI);
  } else {
    for (const points of type === "Polygon" ? coordinates : [coordinates]) {
      traceLine(context, points, MIN_SEGMENT_LENGTH * resolution);
      if (type === "Polygon") context.closePath();
    }
  }
}

function traceLine(context, points, minLength) {
  let [lastX, lastY] = points[0];
  context.moveTo(lastX, lastY);
  for (const [x, y] of points) {
    if (Math.abs(x - lastX) + Math.abs(y - lastY) < minLength) continue;
    context.lineTo(x, y);
    lastX = x;
    lastY = y;
  }
}
