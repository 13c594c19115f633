"""What the process of `warm_start` loads, once, before it is forked."""

import gc
from importlib import import_module, util

from PIL import Image

from shardwright.common import plugins
from shardwright.outputs import all_outputs

MODULES = (
    "shardwright.cli.main",
    "shardwright.cli.build",
    "shardwright.pipelines.build",
    "shardwright.pipelines.graph",
    "shardwright.runners.driver",
    "pyarrow.parquet",
    "warm_start",
)
EXTRAS = ("distributed", "gcsfs", "s3fs")

for name in (*MODULES, *filter(util.find_spec, EXTRAS)):
    import_module(name)
plugins.import_all("shardwright.sources.kinds")
for output in all_outputs().values():
    output.load_libraries()
Image.preinit()
gc.freeze()
