// Writes dgwseg/web/static/vendor from the versions in package.json. Run it with `npm install && npm run vendor`.

import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const OUTPUT_DIRECTORY = "../../dgwseg/web/static/vendor";
const OPENLAYERS_EXPORTS = `
  export { default as Collection } from "ol/Collection.js";
  export { default as Feature } from "ol/Feature.js";
  export { default as OpenLayersMap } from "ol/Map.js";
  export { default as View } from "ol/View.js";
  export * as extent from "ol/extent.js";
  export { GeometryCollection, LineString, MultiLineString, MultiPoint, MultiPolygon, Point, Polygon } from "ol/geom.js";
  export { DragPan, Modify, MouseWheelZoom, PinchZoom, Pointer } from "ol/interaction.js";
  export { default as TileLayer } from "ol/layer/Tile.js";
  export { default as VectorLayer } from "ol/layer/Vector.js";
  export { default as ImageLayer } from "ol/layer/Image.js";
  export { default as ImageCanvasSource } from "ol/source/ImageCanvas.js";
  export { default as Projection } from "ol/proj/Projection.js";
  export { default as ImageTileSource } from "ol/source/ImageTile.js";
  export { default as VectorSource } from "ol/source/Vector.js";
  export { Circle as CircleStyle, Fill, Stroke, Style } from "ol/style.js";
  export { default as TileGrid } from "ol/tilegrid/TileGrid.js";
`;
const ICON_NAMES = `
  brush check check-check chevron-left chevron-right circle-alert circle-check clipboard-check contrast crop crosshair
  eye-off file-badge hand keyboard lasso loader-circle maximize merge mouse-pointer-2 paint-roller redo-2 refresh-cw
  ruler scissors sparkles square-check-big trash-2 triangle-alert undo-2 wand-sparkles x zoom-in zoom-out
`;

const readPackageFile = (path) => readFileSync(`node_modules/${path}`, "utf8");

const { metafile } = await build({
  stdin: { contents: OPENLAYERS_EXPORTS, resolveDir: "." },
  outfile: `${OUTPUT_DIRECTORY}/openlayers.js`,
  banner: { js: "// OpenLayers, bundled by .ci/web/vendor.js. See LICENSES.txt." },
  bundle: true,
  format: "esm",
  metafile: true,
  minify: true,
});

const symbols = ICON_NAMES.match(/\S+/g).map((name) => {
  const [, content] = readPackageFile(`lucide-static/icons/${name}.svg`).match(/<svg[^>]*>(.*)<\/svg>/s);
  return `<symbol id="${name}" viewBox="0 0 24 24">${content.replace(/\n\s*/g, "")}</symbol>\n`;
});
writeFileSync(`${OUTPUT_DIRECTORY}/icons.svg`, `<svg xmlns="http://www.w3.org/2000/svg">\n${symbols.join("")}</svg>\n`);

const bundledPaths = Object.keys(Object.values(metafile.outputs)[0].inputs);
const packageNames = new Set(bundledPaths.flatMap((path) => path.match(/^node_modules\/([^/]+)/)?.[1] ?? []));
const licenses = [...packageNames, "lucide-static"].sort().map((name) => {
  const { version } = JSON.parse(readPackageFile(`${name}/package.json`));
  return `=== ${name} ${version} ===\n\n${readPackageFile(name === "ol" ? "ol/LICENSE.md" : `${name}/LICENSE`)}`;
});
writeFileSync(`${OUTPUT_DIRECTORY}/LICENSES.txt`, licenses.join("\n"));
