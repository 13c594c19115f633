"""Split: divide `train`, with copies and groups kept together. `splits.py` has the step."""
