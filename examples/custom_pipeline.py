"""A Beam pipeline of your own: Beam's transforms between shardwright's, on single samples.

python examples/custom_pipeline.py SOURCE OUT [--runner DaskRunner --dask_client_address tcp://HOST:PORT]
"""

import argparse
import json

import apache_beam as beam

from shardwright import transforms as t
from shardwright.pipelines import new_pipeline, open_job, publish_job


def is_landscape(sample: t.Sample) -> bool:
    """Sizes are known after PrepareImages."""
    return sample.width >= sample.height


def with_aspect(sample: t.Sample) -> t.Sample:
    meta = json.loads(sample.meta or "{}") | {"aspect": round(sample.width / sample.height, 2)}
    return sample._replace(meta=json.dumps(meta))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("out")
    paths, beam_args = parser.parse_known_args()
    with open_job(paths.source, paths.out, name="landscapes", resize=256) as job:
        with new_pipeline(beam_args) as pipeline:
            _ = (
                pipeline
                | t.ScanSource(job)
                | t.PrepareImages(job)
                | beam.Filter(is_landscape)
                | beam.Map(with_aspect)
                | t.WriteDataset(job)
            )
        manifest = publish_job(job)
    print(json.dumps({name: split["num_samples"] for name, split in manifest["splits"].items()}))


if __name__ == "__main__":
    main()
