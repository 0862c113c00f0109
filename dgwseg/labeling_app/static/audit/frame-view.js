// The picture of one frame with its outlines, and the keyboard's cursor in it.

import { createBox, flipBounds, flipCoordinates } from "/web/geometry.js";
import { createFeature, createOutlineStyle, ImageViewer } from "/web/viewer.js";

const OUTLINE_COLOR = "#3dff8b";
/** The view extends beyond the frame by this fraction of its longer side. */
const VIEW_MARGIN = 0.2;
const STYLES = {
  surroundings: createOutlineStyle("#ffffff", { width: 2, fill: "#00000050" }),
  excluded: createOutlineStyle("#00000000", { width: 0.1, fill: "#000000a0" }),
  removed: createOutlineStyle("#ff8080", { lineDash: [4, 4] }),
  missed: createOutlineStyle("#fbbf24", { width: 4 }),
  cursor: createOutlineStyle("#ffffff", { radius: 5 }),
};

export class FrameView {
  /** The image point that Space and the number keys apply to. It follows the mouse too. */
  cursor = null;
  #frame = null;
  #nextOutlineIndex = 0;
  #background;
  #outlines;
  #cursorSource;

  constructor(element) {
    this.viewer = new ImageViewer(element);
    const getStyle = (feature) => feature.get("style");
    this.#background = this.viewer.addLayer(getStyle);
    this.#outlines = this.viewer.addLayer(getStyle);
    this.#cursorSource = this.viewer.addLayer(STYLES.cursor).getSource();
    this.viewer.map.on("pointermove", (event) => {
      this.cursor = flipCoordinates(event.coordinate);
      this.#cursorSource.clear();
    });
  }

  showFrame(frame) {
    const previous = this.#frame;
    this.#frame = frame;
    if (frame?.image.tileUrl !== previous?.image.tileUrl) this.viewer.showImage(frame?.image ?? null);
    this.#background.getSource().clear();
    this.#outlines.getSource().clear();
    if (!frame) return;
    const imageRing = createBox(this.viewer.imageBounds).coordinates[0];
    const frameRing = createBox(frame.bounds).coordinates[0].toReversed();
    const surroundings = { type: "Polygon", coordinates: [imageRing, frameRing] };
    const createStyledFeature = (outline, style) => createFeature(outline.geometry, { style });
    this.#background.getSource().addFeature(createFeature(surroundings, { style: STYLES.surroundings }));
    if (frame.excluded) this.#background.getSource().addFeature(createStyledFeature(frame.excluded, STYLES.excluded));
    const features = [
      ...frame.removed.map((outline) => createStyledFeature(outline, STYLES.removed)),
      ...frame.outlines.map((outline) =>
        createStyledFeature(outline, createOutlineStyle(outline.color ?? OUTLINE_COLOR)),
      ),
    ];
    if (frame.missedError) features.push(createStyledFeature(frame.missedError, STYLES.missed));
    this.#outlines.getSource().addFeatures(features);
    if (frame.index !== previous?.index) this.#fitFrame();
  }

  setOutlinesVisible(isVisible) {
    this.#outlines.setVisible(isVisible);
  }

  /** Move the cursor by a number of CSS pixels. It starts at the frame's centre. */
  moveCursor(x, y) {
    const [left, top, right, bottom] = this.#frame.bounds;
    const [startX, startY] = this.cursor ?? [(left + right) / 2, (top + bottom) / 2];
    this.#showCursor([startX + x * this.viewer.resolution, startY + y * this.viewer.resolution]);
  }

  /** Move the cursor to the next outline from the left, or to the previous one if `step` is -1. */
  selectNextOutline(step) {
    const { outlines } = this.#frame;
    if (!outlines.length) return;
    const index = (this.#nextOutlineIndex + step - 1 + 2 * outlines.length) % outlines.length;
    this.#nextOutlineIndex = index + 1;
    this.#showCursor(outlines[index].point);
  }

  #showCursor(point) {
    this.cursor = point;
    this.#cursorSource.clear();
    this.#cursorSource.addFeature(createFeature({ type: "Point", coordinates: point }));
  }

  #fitFrame() {
    const [left, top, right, bottom] = this.#frame.bounds;
    const margin = VIEW_MARGIN * Math.max(right - left, bottom - top);
    const bounds = [left - margin, top - margin, right + margin, bottom + margin];
    const outlineBounds = flipBounds(this.#outlines.getSource().getExtent() ?? flipBounds(bounds));
    const enclose = (value, index) => (index < 2 ? Math.min : Math.max)(value, outlineBounds[index]);
    this.viewer.fitBounds(bounds.map(enclose));
    this.cursor = null;
    this.#nextOutlineIndex = 0;
    this.#cursorSource.clear();
  }
}
