"""Records with fields: which is the image, the label, the id and the split, and from those to a sample."""
