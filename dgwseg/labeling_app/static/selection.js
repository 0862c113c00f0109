// The selected shapes, and the dragging of one shape's vertices.

import { writeGeometry } from "/web/geometry.js";
import { Collection, LineString, Modify, MultiPoint, Style } from "/web/vendor/openlayers.js";
import { createFeature } from "/web/viewer.js";
import { STYLES } from "./styles.js";

/** Traced outlines have a vertex at nearly every pixel. Those within this distance of a straight line get no handle. */
const HANDLE_TOLERANCE = 0.6;
const HANDLE_STYLE = new Style({
  image: STYLES.vertex[1].getImage(),
  geometry: (feature) => new MultiPoint(feature.getGeometry().getCoordinates().flat()),
  zIndex: 2,
});

export class Selection {
  #ids = new Set();
  #scene;
  #source;
  #map;
  #onReshape;
  #modify = null;
  #isDragging = false;

  /** `onReshape` receives the shape and its new GeoJSON geometry. */
  constructor(viewer, scene, onReshape) {
    this.#scene = scene;
    this.#map = viewer.map;
    this.#onReshape = onReshape;
    this.#source = viewer
      .addLayer(() => (this.#modify ? [...STYLES.selected, HANDLE_STYLE] : STYLES.selected))
      .getSource();
  }

  get shapes() {
    return [...this.#ids].map((id) => this.#scene.getShape(id)).filter(Boolean);
  }

  /** Select these shapes instead. That cancels the drag of a vertex. */
  set(shapes) {
    this.#ids = new Set(shapes.map(({ id }) => id));
    this.#isDragging = false;
    this.refresh();
  }

  toggle(shapes) {
    const ids = this.#ids.symmetricDifference(new Set(shapes.map(({ id }) => id)));
    this.set([...ids].map((id) => ({ id })));
  }

  /** Draw the selected shapes as they are now. */
  refresh() {
    if (this.#isDragging) return;
    if (this.#modify) this.#map.removeInteraction(this.#modify);
    this.#modify = null;
    const shapes = this.shapes;
    const features = shapes.map((shape) => createFeature(shape.geometry));
    const [shape] = shapes;
    if (shapes.length === 1 && shape.geometry.type === "Polygon" && ["grit", "flat"].includes(shape.kind)) {
      this.#startVertexEditing(shape, features[0]);
    }
    this.#source.clear();
    this.#source.addFeatures(features);
  }

  #startVertexEditing(shape, feature) {
    const polygon = feature.getGeometry();
    const simplifyRing = (ring) => {
      const simplified = new LineString(ring).simplify(HANDLE_TOLERANCE).getCoordinates();
      return simplified.length > 4 ? simplified : ring;
    };
    polygon.setCoordinates(polygon.getCoordinates().map(simplifyRing));
    const initialArea = polygon.getArea();
    this.#modify = new Modify({ features: new Collection([feature]), pixelTolerance: 6, style: STYLES.selected });
    this.#modify.on("modifystart", () => {
      this.#isDragging = true;
    });
    this.#modify.on("modifyend", () => {
      if (this.#isDragging && Math.abs(polygon.getArea() - initialArea) > 1e-6)
        this.#onReshape(shape, writeGeometry(polygon));
      this.#isDragging = false;
    });
    this.#map.addInteraction(this.#modify);
  }
}
