"""Label: judge the labels of the whole dataset. `labels.py` has the step."""
