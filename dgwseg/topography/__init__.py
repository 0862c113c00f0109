"""Height maps: reading, form removal, protrusion, cutting edges and chip space."""
