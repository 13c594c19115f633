"""A dataset as stock TFDS and stock WebDataset see it, with none of our code."""

from support import run_python

_TFDS = """
import hashlib, json, sys
import tensorflow_datasets as tfds
out, name = sys.argv[1:]
info = tfds.builder(name, data_dir=out).info
rows = {}
for split in info.splits:
    ds = tfds.load(name, data_dir=out, split=split, decoders={"image": tfds.decode.SkipDecoding()},
                   read_config=tfds.ReadConfig(interleave_cycle_length=1))
    rows[split] = [[x["id"].decode(), int(x.get("label", -1)), hashlib.sha256(x["image"]).hexdigest()]
                   for x in ds.as_numpy_iterator()]
    assert len(rows[split]) == info.splits[split].num_examples
assert "shardwright" not in sys.modules
print(json.dumps(rows))
"""

_WEBDATASET = """
import hashlib, json, sys
sys.modules["torch"] = None
import webdataset as wds
print(json.dumps({
    split: [[json.loads(x["json"])["id"], int(x.get("cls", -1)),
             hashlib.sha256(x.get("jpg") or x["png"]).hexdigest()]
            for x in wds.WebDataset(urls, shardshuffle=False)]
    for split, urls in zip(sys.argv[1::2], sys.argv[2::2])
}))
"""


def tfds_rows(out, name):
    """[id, label, image hash] of each sample, by split, in order."""
    return run_python(_TFDS, out, name)


def webdataset_rows(summary):
    """The same from the tars. `summary` is what `--json` printed."""
    return run_python(
        _WEBDATASET, *(x for name, s in summary["splits"].items() for x in (name, s["webdataset"]))
    )
