// Conversions between image coordinates, whose y axis points down, and map coordinates, whose y axis points up.

import {
  GeometryCollection,
  LineString,
  MultiLineString,
  MultiPoint,
  MultiPolygon,
  Point,
  Polygon,
} from "./vendor/openlayers.js";

const GEOMETRY_CLASSES = { LineString, MultiLineString, MultiPoint, MultiPolygon, Point, Polygon };

/** Convert a point, or nested arrays of points, in either direction. */
export function flipCoordinates(coordinates) {
  return typeof coordinates[0] === "number" ? [coordinates[0], -coordinates[1]] : coordinates.map(flipCoordinates);
}

/** Convert between image bounds [left, top, right, bottom] and a map extent, in either direction. */
export function flipBounds([left, top, right, bottom]) {
  return [left, -bottom, right, -top];
}

/** Return the OpenLayers geometry of a GeoJSON geometry in image coordinates. */
export function readGeometry({ type, coordinates, geometries }) {
  if (geometries) return new GeometryCollection(geometries.map(readGeometry));
  return new GEOMETRY_CLASSES[type](flipCoordinates(coordinates));
}

/** Return the GeoJSON geometry, in image coordinates, of an OpenLayers geometry. */
export function writeGeometry(geometry) {
  return { type: geometry.getType(), coordinates: flipCoordinates(geometry.getCoordinates()) };
}

/** Return the GeoJSON polygon that `points` enclose. */
export function createPolygon(points) {
  return { type: "Polygon", coordinates: [[...points, points[0]]] };
}

/** Return the GeoJSON polygon of [left, top, right, bottom]. */
export function createBox([left, top, right, bottom]) {
  return createPolygon([
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ]);
}

/** Return the bounds of the box that has two opposite corners. */
export function getBoxBounds([x1, y1], [x2, y2]) {
  return [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
}
