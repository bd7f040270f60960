"""Dataset loading: class directories, segmentation masks, bounding boxes, splits and arrays."""
