"""Give each sample an embedding from a timm model, under Beam's `RunInference`. Needs `pip install timm`.

python examples/embed_with_timm.py SOURCE OUT [--model resnet18.a1_in1k] [--runner ...]

Read them with `shardwright.open("OUT/embedded", fields=["embedding"])`.
"""

import argparse
import json
from collections.abc import Sequence
from typing import Any

from apache_beam.ml.inference.base import ModelHandler, RunInference
from PIL import Image

from shardwright import transforms as t
from shardwright.pipelines import new_pipeline, open_job, publish_job


class Embed(ModelHandler[t.Sample, t.Sample, Any]):
    """The model is loaded on each worker, after the fork."""

    def __init__(self, model_name: str) -> None:
        super().__init__()
        self._model_name = model_name

    def load_model(self) -> Any:
        import timm

        return timm.create_model(self._model_name, pretrained=True, num_classes=0).eval()

    def batch_elements_kwargs(self) -> dict[str, int]:
        return {"min_batch_size": 16, "max_batch_size": 16}

    def run_inference(
        self, batch: Sequence[t.Sample], model: Any, inference_args: Any = None
    ) -> list[t.Sample]:
        import timm
        import torch

        as_input = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        images = torch.stack([as_input(Image.fromarray(t.pixels_of(sample))) for sample in batch])
        with torch.inference_mode():
            rows = model(images).numpy()
        return [t.with_arrays(sample, {"embedding": row}) for sample, row in zip(batch, rows)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("out")
    parser.add_argument("--model", default="resnet18.a1_in1k")
    given, beam_args = parser.parse_known_args()
    with open_job(given.source, given.out, name="embedded", resize=256) as job:
        with new_pipeline(beam_args) as pipeline:
            _ = (
                pipeline
                | t.ScanSource(job)
                | t.PrepareImages(job)
                | RunInference(Embed(given.model))
                | t.WriteDataset(job)
            )
        manifest = publish_job(job)
    print(json.dumps({name: split["num_samples"] for name, split in manifest["splits"].items()}))


if __name__ == "__main__":
    main()
