"""What all steps share: the element that flows, the shuffle, and totals over the whole dataset."""
