// The shapes of the open image as the tab shows them: labels, proposals, detected regions and pending edits.
//
// A shape is `{id, kind, className, geometry, isProposal}`, with a GeoJSON geometry.

import { createBox, flipBounds, flipCoordinates } from "/web/geometry.js";
import { extent, VectorSource } from "/web/vendor/openlayers.js";
import { createFeature } from "/web/viewer.js";
import { ShapeLayer } from "./shape_layer.js";
import { createBrushStyle, getAppearance, STYLES } from "./styles.js";

export const WEAR_FLAT_CLASS = "Wear flat*";
/** How near a click must be to a point or a border, in CSS pixels. */
const HIT_TOLERANCE = 6;

/** Return the form in which a command names a shape. A proposal is not in the file, so it carries its outline. */
export function toTarget({ id, geometry, className, isProposal }) {
  return isProposal ? { id, geometry, className } : { id };
}

export class Scene {
  /** The detected areas `excluded` and `unclear`, as GeoJSON geometries. */
  detected = null;
  labelCount = 0;
  proposalCount = 0;
  specimenShapeCount = 0;
  #viewer;
  #shapeLayer;
  #shapeSource = new VectorSource();
  #classColors = new Map();
  #detectedSource;
  #pendingSource;
  #pendingRemovalIds = new Set();

  constructor(viewer) {
    this.#viewer = viewer;
    this.#detectedSource = viewer.addLayer((feature) => feature.get("style")).getSource();
    this.#shapeLayer = new ShapeLayer(this.#shapeSource, (shape) => getAppearance(shape, this.#classColors));
    viewer.map.addLayer(this.#shapeLayer);
    this.#pendingSource = viewer
      .addLayer((feature, resolution) => feature.get("style") ?? createBrushStyle(feature.get("diameter") / resolution))
      .getSource();
  }

  get isVisible() {
    return this.#shapeLayer.getVisible();
  }

  set isVisible(isVisible) {
    this.#shapeLayer.setVisible(isVisible);
  }

  clear() {
    for (const source of [this.#shapeSource, this.#detectedSource, this.#pendingSource]) source.clear(true);
    Object.assign(this, { detected: null, labelCount: 0, proposalCount: 0, specimenShapeCount: 0 });
  }

  setClassColors(classes) {
    const previousColors = `${[...this.#classColors]}`;
    this.#classColors = new Map(classes.map(({ name, color }) => [name, color]));
    if (`${[...this.#classColors]}` !== previousColors) this.#shapeLayer.redraw();
  }

  /** Apply the server's changes. An accepted proposal keeps its id, so all removals come first. */
  applyChanges({ labels, proposals, detected }) {
    const source = this.#shapeSource;
    const removedIds = [...(labels?.removed ?? []), ...(proposals?.removed ?? [])];
    const removedFeatures = removedIds.map((id) => source.getFeatureById(id)).filter(Boolean);
    const addedShapes = [
      ...(labels?.added ?? []),
      ...(proposals?.added ?? []).map((s) => ({ ...s, isProposal: true })),
    ];
    for (const feature of removedFeatures) this.#count(feature.get("shape"), -1);
    for (const shape of addedShapes) this.#count(shape, 1);
    if (removedFeatures.length) source.removeFeatures(removedFeatures);
    if (addedShapes.length)
      source.addFeatures(addedShapes.map((shape) => createFeature(shape.geometry, { shape }, shape.id)));
    if (!detected) return;
    this.detected = detected;
    this.#detectedSource.clear();
    this.#detectedSource.addFeatures([
      createFeature(detected.excluded, { style: STYLES.background }),
      createFeature(detected.unclear, { style: STYLES.unclear }),
    ]);
  }

  /** Draw the edits that the server has not acknowledged. */
  showPending(commands) {
    this.#pendingRemovalIds = new Set(
      commands.flatMap(({ type, targets }) => (type === "delete" ? targets.map(({ id }) => id) : [])),
    );
    this.#pendingSource.clear(true);
    this.#pendingSource.addFeatures(commands.flatMap((command) => this.#createPendingFeatures(command)));
  }

  getShape(id) {
    return this.#getFeature(id)?.get("shape");
  }

  /** Return the shapes of these kinds that intersect a box. Pending edits are taken into account. */
  findInBox(bounds, kinds) {
    return this.#findFeatures(flipBounds(bounds), kinds).map((feature) => feature.get("shape"));
  }

  /** Return the smallest shape of these kinds at a point. A checked region is hit only at its border. */
  findAt(point, kinds) {
    const coordinate = flipCoordinates(point);
    const tolerance = HIT_TOLERANCE * this.#viewer.resolution;
    const isHit = (feature) => {
      const geometry = feature.getGeometry();
      const hasInterior = geometry.getArea && feature.get("shape").kind !== "checked";
      if (hasInterior) return geometry.intersectsCoordinate(coordinate);
      const [x, y] = geometry.getClosestPoint(coordinate);
      return Math.hypot(x - coordinate[0], y - coordinate[1]) <= tolerance;
    };
    const getArea = (feature) => feature.getGeometry().getArea?.() ?? 0;
    const features = this.#findFeatures(extent.buffer([...coordinate, ...coordinate], tolerance), kinds).filter(isHit);
    return features.sort((a, b) => getArea(a) - getArea(b))[0]?.get("shape");
  }

  /** Return the shapes of these kinds that a path passes through, in the order in which it meets them. */
  findAlong(points, kinds) {
    const features = new Set();
    const coordinates = flipCoordinates(points);
    for (const [index, [x, y]] of coordinates.entries()) {
      const [previousX, previousY] = coordinates[Math.max(0, index - 1)];
      const stepCount = Math.max(1, Math.ceil(Math.hypot(x - previousX, y - previousY) / this.#viewer.resolution));
      for (let step = 1; step <= stepCount; step++) {
        const sample = [
          previousX + ((x - previousX) * step) / stepCount,
          previousY + ((y - previousY) * step) / stepCount,
        ];
        for (const feature of this.#findFeatures([...sample, ...sample], kinds)) features.add(feature);
      }
    }
    return [...features].map((feature) => feature.get("shape"));
  }

  #count({ kind, isProposal }, increment) {
    if (kind === "grit") this[isProposal ? "proposalCount" : "labelCount"] += increment;
    if (kind === "background") this.specimenShapeCount += increment;
  }

  #getFeature(id) {
    return this.#shapeSource.getFeatureById(id) ?? this.#pendingSource.getFeatureById(id);
  }

  #findFeatures(mapExtent, kinds) {
    const features = new Map();
    for (const source of [this.#pendingSource, this.#shapeSource]) {
      source.forEachFeatureIntersectingExtent(mapExtent, (feature) => {
        const shape = feature.get("shape");
        if (kinds.includes(shape?.kind) && !this.#pendingRemovalIds.has(shape.id)) features.set(shape.id, feature);
      });
    }
    return [...features.values()];
  }

  #createPendingFeatures({
    id,
    type,
    geometry,
    className,
    targets = [],
    radius,
    box,
    points = [],
    negativePoints = [],
  }) {
    if (type === "draw") {
      const shape = { id, geometry, className, kind: className === WEAR_FLAT_CLASS ? "flat" : "grit" };
      return [createFeature(geometry, { shape, style: STYLES.pending }, id)];
    }
    if (radius) return [createFeature(geometry, { diameter: 2 * radius })];
    if (geometry)
      return [createFeature(geometry, { style: type === "reshape" ? STYLES.pending : STYLES.pendingRegion })];
    if (type === "prompt" || type === "refine") {
      const markers = { type: "MultiPoint", coordinates: [...points, ...negativePoints] };
      return [markers, ...(box ? [createBox(box)] : [])].map((item) => createFeature(item, { style: STYLES.pending }));
    }
    const style = type === "delete" ? STYLES.pendingRemoval : STYLES.pending;
    const geometries = targets.map((target) => target.geometry ?? this.getShape(target.id)?.geometry);
    return geometries.filter(Boolean).map((item) => createFeature(item, { style }));
  }
}
