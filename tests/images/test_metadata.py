"""Personal tags go from every image and companion, and the pixels stay."""

import io
import json
import struct
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageSequence, PngImagePlugin
from support import cli, cli_json, encoded, files_of, picture, put, real_data

import shardwright as sw
from shardwright.images.cuts import with_cuts
from shardwright.images.metadata import has_location
from shardwright.images.prepare import SourceImage
from shardwright.images.recipe import BadImage, Recipe
from shardwright.images.strip import stripped

pytest.importorskip("pillow_heif").register_heif_opener()

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta><rdf:Description exif:GPSLatitude="51,30.0N" dc:creator="SECRET"/></x:xmpmeta>'


def exif(orientation=1):
    tags = Image.Exif()
    tags[ExifTags.Base.Artist] = "SECRET"
    tags[ExifTags.Base.Orientation] = orientation
    tags[ExifTags.IFD.GPSInfo] = {
        ExifTags.GPS.GPSLatitude: (51.0, 30.0, 0.0),
        ExifTags.GPS.GPSMapDatum: "SECRET",
    }
    return tags.tobytes()


def tagged(format, seed=0, **options):
    return encoded(picture(seed), format, **{"exif": exif(), "icc_profile": PROFILE, **options})


def with_comment_between_scans():
    data = tagged("JPEG", progressive=True)
    last_scan = data.rindex(b"\xff\xda")
    return data[:last_scan] + b"\xff\xfe\0\x08SECRET" + data[last_scan:]


def with_jfif_thumbnail_and_iptc():
    data = tagged("JPEG")
    jfif = b"\xff\xe0\0\x16" + data[6:18] + b"\2\1SECRET"
    return data[:2] + jfif + b"\xff\xed\0\x16Photoshop 3.0\0SECRET" + b"SECRET" + data[20:]


def png_text():
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "SECRET")
    text.add_itxt("XML:com.adobe.xmp", XMP.decode())
    text.add(b"prVt", b"SECRET")
    return text


def more():
    return {"save_all": True, "append_images": [picture(1)]}


KEPT = {
    "exif": tagged("JPEG", comment="SECRET"),
    "xmp": encoded(picture(0), xmp=XMP, icc_profile=PROFILE),
    "progressive": with_comment_between_scans(),
    "thumbnail, IPTC and stray bytes": with_jfif_thumbnail_and_iptc(),
    "a second image": tagged("JPEG") + tagged("JPEG", seed=1),
    "a trailer": tagged("JPEG") + b"SECRET",
    "mpo": tagged("MPO", **more()),
    "png": tagged("PNG", pnginfo=png_text()) + b"SECRET",
}
COMPANIONS = {
    "cmyk.jpg": encoded(picture(0).convert("CMYK"), exif=exif()),
    "palette.png": encoded(picture(0).quantize(), "PNG", pnginfo=png_text(), transparency=3),
    "animated.png": tagged("PNG", pnginfo=png_text(), **more()),
    "lossy.webp": tagged("WEBP", xmp=XMP) + b"SECRET",
    "animated.webp": tagged("WEBP", xmp=XMP, **more()),
    "plain.tif": tagged("TIFF") + b"SECRET",
    "lzw.tif": encoded(picture(0), "TIFF", compression="tiff_lzw", artist="SECRET", tiffinfo={700: XMP}),
    "jpeg.tif": encoded(picture(0), "TIFF", compression="jpeg", description="SECRET"),
    "big.tif": encoded(picture(0), "TIFF", big_tiff=True, artist="SECRET"),
    "stack.tif": encoded(picture(0).convert("F"), "TIFF", artist="SECRET", **more()),
    "animated.gif": encoded(picture(0), "GIF", comment="SECRET", loop=0, **more()) + b"SECRET",
    "photo.avif": tagged("AVIF", xmp=XMP) + b"\0\0\0\x0euuidSECRET",
    "alpha.avif": encoded(picture(0).convert("LA").convert("RGBA"), "AVIF", exif=exif()),
    "photo.heic": tagged("HEIF", xmp=XMP, thumbnails=[16]) + b"SECRET",
    "photo.bmp": encoded(picture(0), "BMP") + b"SECRET",
    "photo.ppm": encoded(picture(0), "PPM").replace(b"\n", b"\n# SECRET\n", 1) + b"SECRET",
    "photo.jp2": encoded(picture(0), "JPEG2000", comment="SECRET") + b"\0\0\0\x0exml SECRET",
    "photo.j2k": encoded(picture(0), "JPEG2000", comment="SECRET", no_jp2=True),
    "photo.tga": encoded(picture(0), "TGA", id_section=b"SECRET"),
    "photo.qoi": encoded(picture(0), "QOI") + b"SECRET",
    "misnamed.dat": tagged("JPEG"),
}


def frames(data):
    image = Image.open(io.BytesIO(data))
    each = [image] if image.format == "MPO" else ImageSequence.Iterator(image)
    return [(frame.size, frame.tobytes(), frame.convert("RGBA").tobytes()) for frame in each]


@pytest.mark.parametrize("name", KEPT)
def test_a_kept_image_loses_its_tags_and_keeps_its_pixels_and_profile(name):
    data, recipe = KEPT[name], Recipe(encoding="png" if name == "png" else "jpeg", strip_metadata=True)
    assert b"SECRET" in data
    prepared = SourceImage(data, recipe).prepared()
    bare = with_cuts(data, prepared.cuts)
    assert prepared.data is None and not has_location(bare) and b"SECRET" not in bare
    assert frames(bare) == frames(data) and Image.open(io.BytesIO(bare)).info["icc_profile"] == PROFILE
    assert SourceImage(bare, recipe).prepared().cuts == ()


def test_an_image_that_is_encoded_anew_has_no_tags():
    assert has_location(KEPT["exif"])
    assert b"SECRET" not in SourceImage(KEPT["exif"], Recipe(resize=16)).prepared().data


@pytest.mark.parametrize("name", [*KEPT, *COMPANIONS])
def test_a_companion_loses_its_tags_and_keeps_its_pixels(name):
    data, ending = (KEPT | COMPANIONS)[name], name.rpartition(".")[2]
    bare = stripped(data, ending)
    assert b"SECRET" in data and b"SECRET" not in bare
    assert frames(bare) == frames(data) and stripped(bare, ending) == bare


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "AVIF", "HEIF", "BMP", "PPM"])
def test_a_companion_with_no_tags_keeps_its_bytes(format):
    data = encoded(picture(0), format)
    assert stripped(data, format.lower()) == data


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_a_companion_keeps_its_orientation_alone(format):
    bare = stripped(tagged(format, exif=exif(orientation=6)), format.lower())
    assert b"SECRET" not in bare and Image.open(io.BytesIO(bare)).getexif()[ExifTags.Base.Orientation] == 6


def test_thumbnails_go_from_a_heic_and_a_tiff():
    assert Image.open(io.BytesIO(COMPANIONS["photo.heic"])).info["thumbnails"] == [16]
    assert Image.open(io.BytesIO(stripped(COMPANIONS["photo.heic"], "heic"))).info["thumbnails"] == []
    thumbnail = Image.frombytes("L", (6, 1), b"SECRET")
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    data = encoded(picture(0), "TIFF", save_all=True, append_images=[thumbnail])
    bare = stripped(data, "tif")
    assert b"SECRET" in data and b"SECRET" not in bare and frames(bare) == frames(data)[:1]


def test_a_bmp_loses_the_path_of_its_profile():
    header = bytearray(struct.pack("<IiiHH", 124, 1, 1, 1, 24).ljust(124, b"\0"))
    header[56:60], header[112:120] = b"KNIL", struct.pack("<II", 128, 6)
    data = b"BM" + struct.pack("<III", 148, 0, 138) + header + b"\1\2\3\0SECRET"
    bare = stripped(data, "bmp")
    assert b"SECRET" not in bare and frames(bare) == frames(data)


@given(st.sampled_from(["jpg", "png", "webp", "tif", "gif", "avif", "heic", "jp2"]), st.floats(0.1, 0.9))
def test_a_companion_that_is_cut_short_is_refused(ending, share):
    data = encoded(picture(0), Image.registered_extensions()[f".{ending}"])
    with pytest.raises(BadImage):
        stripped(data[: int(share * len(data))], ending)


def test_real_files_keep_their_pixels_and_have_no_tags():
    paths = [path for folder in ("odd", "exif") for path in real_data(folder).iterdir()]
    for path in (path for path in paths if not path.name.startswith("LICENSE")):
        data = path.read_bytes()
        bare = stripped(data, path.suffix[1:])
        assert frames(bare) == frames(data), path.name
        image = Image.open(io.BytesIO(bare))
        assert not {"xmp", "comment", "photoshop", "mp"} & {key for key in image.info if image.info[key]}
        if image.format != "TIFF":
            assert set(image.getexif()) <= {ExifTags.Base.Orientation}, path.name


def companions_of(built):
    return json.loads(Path(built["path"], "manifest.json").read_text())["schema"]["companions"]


def has_secret(folder):
    return any(b"SECRET" in data for data in files_of(folder).values())


def test_a_build_strips_by_default_with_no_copy_in_the_cache(tmp_path):
    raw = tmp_path / "photos"
    for number in range(4):
        put(raw / f"{number}.jpg", tagged("JPEG", seed=number))
        put(raw / f"{number}.right.jpg", tagged("JPEG", seed=number + 10))
    put(raw / "0.xmp", XMP)
    flags = ("--companion", "right.jpg", "--resize", 256)
    cold = cli_json("build", raw, tmp_path / "out", *flags)
    assert cold["images_kept"] == 4 and not has_secret(tmp_path / "out")
    assert not list((tmp_path / "out").rglob("*.pack"))
    for sample in sw.open(cold["path"], fields=["right_jpg"]):
        source = raw / sample["id"]
        assert np.array_equal(sample["image"], Image.open(source))
        assert frames(sample["right_jpg"]) == frames(source.with_suffix(".right.jpg").read_bytes())
    warm = cli_json("build", raw, tmp_path / "out", *flags, "--overwrite", "--workers", 1)
    assert (warm["images_cached"], warm["digest"]) == (4, cold["digest"])

    tagged_build = cli_json("build", raw, tmp_path / "tagged", *flags, "--no-strip-metadata")
    [first] = [s for s in sw.open(tagged_build["path"], fields=["right_jpg", "xmp"]) if s["id"] == "0.jpg"]
    assert (first["right_jpg"], first["xmp"]) == ((raw / "0.right.jpg").read_bytes(), XMP)
    for number, source in enumerate((tagged_build["path"], f"{tagged_build['path']}/webdataset")):
        again = cli_json("build", source, tmp_path / f"again{number}")
        assert "right.jpg" in companions_of(again)
        assert not has_secret(tmp_path / f"again{number}")


def as_tar(folder):
    with tarfile.open(folder / "train.tar", "w") as tar:
        for name, data in {"0.jpg": tagged("JPEG"), "0.right.webp": COMPANIONS["lossy.webp"]}.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return "--companion", "right.webp"


def as_table(folder):
    put(folder / "left/0.jpg", tagged("JPEG"))
    put(folder / "right/0.tif", COMPANIONS["plain.tif"])
    put(folder / "labels.csv", "image,right,label\nleft/0.jpg,right/0.tif,cat\n")
    return "--companion", "right"


def as_parquet(folder):
    columns = {"image": [{"bytes": tagged("JPEG"), "path": "0.jpg"}], "right": [KEPT["png"]]}
    pq.write_table(pa.table(columns), folder / "train.parquet")
    return "--image-field", "image"


@pytest.mark.parametrize("write", [as_tar, as_table, as_parquet])
def test_companions_are_stripped_from_any_source(write, tmp_path):
    (tmp_path / "in").mkdir()
    built = cli_json("build", tmp_path / "in", tmp_path / "out", *write(tmp_path / "in"))
    assert len(companions_of(built)) == 1
    assert has_secret(tmp_path / "in") and not has_secret(tmp_path / "out")


def test_a_class_mask_has_no_tags(tmp_path):
    put(tmp_path / "in/images/0.jpg", tagged("JPEG"))
    mask = Image.fromarray(np.tri(40, 48, dtype=np.uint8))
    put(tmp_path / "in/masks/0.png", encoded(mask, "PNG", pnginfo=png_text(), exif=exif()))
    [sample] = sw.open(cli_json("build", tmp_path / "in", tmp_path / "out")["path"])
    assert np.array_equal(sample["segmentation"], mask) and not has_secret(tmp_path / "out")


def test_a_companion_that_cannot_be_stripped_is_refused_and_the_flag_keeps_it(tmp_path):
    put(tmp_path / "in/0.jpg", encoded(picture(0)))
    raw_file = put(tmp_path / "in/0.nef", tagged("TIFF")).read_bytes()
    message = cli("build", tmp_path / "in", tmp_path / "out", status=1).stderr
    assert "0.jpg" in message and "companion nef" in message and "--no-strip-metadata" in message
    built = cli_json("build", tmp_path / "in", tmp_path / "out", "--no-strip-metadata")
    assert sw.open(built["path"], fields=["nef"])[0]["nef"] == raw_file
