"""Write: order the samples, check the whole, and fill the shards. Its steps: `plan.py`, `shards.py`."""
