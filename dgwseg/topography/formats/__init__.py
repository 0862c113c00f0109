"""The file formats of height maps."""
