"""TFRecord files, which stock TFDS streams."""

import io

from shardwright.dataset.manifest import Manifest, Shard
from shardwright.dataset.schema import Schema
from shardwright.errors import DataError
from shardwright.features import Values
from shardwright.outputs.base import Record
from shardwright.outputs.end_to_end import EncodedRecord, EndToEndOutput
from shardwright.outputs.tfds import TfdsOutput, builder_code, decode_example, encode_example
from shardwright.outputs.wire import framing, tfds_metadata


class TfRecordOutput(TfdsOutput, EndToEndOutput):
    name = "tfrecord"
    tfds_format = "tfrecord"

    def encode(self, record: Record, schema: Schema) -> EncodedRecord:
        example = encode_example(record, schema)
        return EncodedRecord(framing.frame(example.data), framing.HEAD + example.image_offset)

    def example_in(self, data: bytes) -> bytes:
        try:
            [(_, message)] = framing.read_records(io.BytesIO(data), "the record")
        except (DataError, ValueError) as error:
            raise ValueError("is not a sound TFRecord") from error
        return message

    def decode_around_image(self, data: bytes, schema: Schema) -> Values:
        return decode_example(data[framing.HEAD : -framing.TAIL], schema)

    def examples_size(self, shard: Shard) -> int:
        return shard.files[self.name].bytes - (framing.HEAD + framing.TAIL) * shard.num_samples

    def loading_code(self, folder: str, dataset: Manifest, split: str) -> dict[str, list[str]]:
        supervised = ", as_supervised=True" if tfds_metadata.supervised_keys(dataset.schema) else ""
        return {"TFDS": builder_code(folder, dataset, f'as_dataset(split="{split}"{supervised})')}
