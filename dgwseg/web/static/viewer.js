// A pannable, zoomable view of a tiled image with layers of outlines. All arguments are in image coordinates.

import { flipBounds, flipCoordinates, readGeometry } from "./geometry.js";
import * as ol from "./vendor/openlayers.js";

const MIN_RESOLUTION = 1 / 32;
const PROJECTION = new ol.Projection({ code: "image", units: "pixels" });
export const CASING_COLOR = "#000000b0";

/** Return the style of an outline. A dark casing under the line makes it visible on any colour. */
export function createOutlineStyle(color, { width = 1.5, fill = null, lineDash, radius = 4 } = {}) {
  const casing = new ol.Stroke({ color: CASING_COLOR, width: width + 2 });
  return [
    new ol.Style({ stroke: casing, fill: fill && new ol.Fill({ color: fill }), zIndex: 0 }),
    new ol.Style({
      stroke: new ol.Stroke({ color, width, lineDash, lineCap: lineDash ? "butt" : "round" }),
      image: new ol.CircleStyle({
        radius,
        fill: new ol.Fill({ color }),
        stroke: new ol.Stroke({ color: CASING_COLOR, width: 1.5 }),
      }),
      zIndex: 1,
    }),
  ];
}

/** Return an OpenLayers feature for a GeoJSON geometry. */
export function createFeature(geometry, properties = {}, id = undefined) {
  const feature = new ol.Feature({ ...properties, geometry: readGeometry(geometry) });
  feature.setId(id);
  return feature;
}

export class ImageViewer {
  /** The description that was last given to `showImage`, or null. */
  image = null;
  /** Whether a drag with the primary button pans. The other buttons always do. */
  isPanMode = false;
  #imageLayer = new ol.TileLayer({ className: "viewer-image", preload: Number.POSITIVE_INFINITY });

  constructor(element) {
    element.classList.add("viewer");
    element.addEventListener("contextmenu", (event) => event.preventDefault());
    const isPanEvent = ({ originalEvent }) => this.isPanMode || originalEvent.button > 0;
    this.map = new ol.OpenLayersMap({
      target: element,
      layers: [this.#imageLayer],
      controls: [],
      interactions: [
        new ol.DragPan({ condition: isPanEvent }),
        new ol.MouseWheelZoom({ duration: 120, timeout: 30 }),
        new ol.PinchZoom(),
      ],
      view: new ol.View({ projection: PROJECTION }),
    });
  }

  /** Show the whole of an image that `ImageStore.describe_image` described. With null, show none. */
  showImage(image) {
    this.image = image;
    this.#imageLayer.setSource(image && createTileSource(image));
    if (!image) return;
    const extent = flipBounds(this.imageBounds);
    this.#imageLayer.setExtent(extent);
    this.map.updateSize();
    this.map.setView(
      new ol.View({
        projection: PROJECTION,
        extent,
        constrainOnlyCenter: true,
        enableRotation: false,
        minResolution: MIN_RESOLUTION,
        maxResolution: Math.max(image.width, image.height, 32) / 256,
      }),
    );
    this.fitBounds(this.imageBounds);
  }

  get imageBounds() {
    return [0, 0, this.image.width, this.image.height];
  }

  /** Image pixels per CSS pixel. */
  get resolution() {
    return this.map.getView().getResolution();
  }

  /** The [left, top, right, bottom] of the whole canvas. */
  get viewBounds() {
    return flipBounds(this.map.getView().calculateExtent());
  }

  /** The visible [left, top, right, bottom], clipped to the image. */
  get visibleBounds() {
    return ol.extent.getIntersection(this.viewBounds, this.imageBounds);
  }

  fitBounds(bounds, { padding = 16, duration = 0 } = {}) {
    this.map.getView().fit(flipBounds(bounds), { padding: Array(4).fill(padding), duration });
  }

  zoomBy(factor) {
    this.map.getView().adjustResolution(1 / factor);
  }

  /** Move the view right and down, in CSS pixels. */
  panBy(x, y) {
    this.map.getView().adjustCenter([x * this.resolution, -y * this.resolution]);
  }

  /** Return the position of an image point in the browser's viewport. */
  getClientPosition(point) {
    this.map.renderSync();
    const [x, y] = this.map.getPixelFromCoordinate(flipCoordinates(point));
    const { left, top } = this.map.getViewport().getBoundingClientRect();
    return [left + x, top + y];
  }

  /** Set the display's brightness and contrast, each of which is 1 for the unchanged image. */
  setAdjustment(brightness, contrast) {
    const filter = brightness === 1 && contrast === 1 ? "none" : `brightness(${brightness}) contrast(${contrast})`;
    this.map.getTargetElement().style.setProperty("--image-filter", filter);
  }

  /** Add a vector layer, and return it. */
  addLayer(style) {
    const options = { renderOrder: null, updateWhileAnimating: true, updateWhileInteracting: true };
    const layer = new ol.VectorLayer({ source: new ol.VectorSource(), style, ...options });
    this.map.addLayer(layer);
    return layer;
  }
}

function createTileSource({ width, height, levelCount, tileSize, tileUrl }) {
  const resolutions = Array.from({ length: levelCount }, (_, z) => 2 ** (levelCount - 1 - z));
  return new ol.ImageTileSource({
    projection: PROJECTION,
    tileGrid: new ol.TileGrid({ extent: [0, -height, width, 0], origin: [0, 0], resolutions, tileSize }),
    url: (z, column, row) => `${tileUrl}/${levelCount - 1 - z}/${column}/${row}`,
    transition: 0,
    wrapX: false,
    zDirection: -1,
  });
}
