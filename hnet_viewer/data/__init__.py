"""Input data: image and video I/O, datasets, object sets and scenes."""
