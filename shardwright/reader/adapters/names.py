"""The fields for which other libraries have types of their own."""

OBJECTS = "objects"
SEGMENTATION = "segmentation"
MASKS = "masks"
