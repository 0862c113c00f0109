"""The audit of a model on the images being measured: random counting frames, and their reviews."""
