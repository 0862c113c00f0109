"""The class of each object, and the wear flats within grits. Neither fitting nor prediction imports torch."""
