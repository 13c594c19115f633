"""What stripping personal metadata costs a build that keeps the size of photos which all have EXIF."""

import json
import struct
from pathlib import Path

import corpus
import harness
from harness import build_command, fresh, measure, ratio
from PIL import ExifTags, Image


def camera_segment() -> bytes:
    """EXIF as a phone writes it: a place, an owner, and some kilobytes of the maker's own."""
    tags = Image.Exif()
    tags[ExifTags.Base.Artist] = "A. Photographer"
    tags[ExifTags.Base.Orientation] = 1
    tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (51.0, 30.0, 0.0)}
    tags[ExifTags.IFD.Exif] = {ExifTags.Base.MakerNote: bytes(4000)}
    block = tags.tobytes()
    return struct.pack(">HH", 0xFFE1, len(block) + 2) + block


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=20_000)
    options = parser.parse_args()
    with harness.scratch(options) as folder:
        source = corpus.repeated(options.photos, folder / "photos", options.count)
        segment = camera_segment()
        for path in corpus.photos_in(source):
            data = path.read_bytes()
            path.write_bytes(data[:2] + segment + data[2:])

        def build(*flags: object) -> harness.Run:
            return measure(build_command(source, fresh(folder / "out"), *flags))

        print(f"\n{options.count:,} photos with EXIF, at their own size.")
        contenders = {"default": build, "--no-strip-metadata": lambda: build("--no-strip-metadata")}
        runs = harness.alternate(contenders, options.rounds)
        harness.report(runs)
        for name, each in runs.items():
            print(f"  {name} encodes {json.loads(each[0].stdout)['images_reencoded']:,} images anew")
        print(f"  stripping takes {ratio(runs['default'], runs['--no-strip-metadata'])} times as long")


if __name__ == "__main__":
    main()
