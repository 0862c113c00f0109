"""One thin Hydra app per command: config in, typed calls out."""
