"""`--pair`: further images stay on their samples' own, with their bits, from the source to the trainer."""

import collections
import tarfile

import apache_beam as beam
import cv2
import numpy as np
import pyarrow.parquet
import pytest
from painted import as_stored, flat, png, rejects_of
from PIL import Image
from support import cli, encoded, picture, put, run_python, suggested_commands

import shardwright as sw
from shardwright import transforms
from shardwright.dataset import manifest
from shardwright.errors import UsageError
from shardwright.features.spatial import further_images, masks, partners
from shardwright.outputs.webdataset import WebDatasetOutput
from shardwright.pipelines import open_job

CORNERS = [[10, 2], [30, 12], [25, 22], [5, 12]]


def colours(number, size=(48, 40)):
    return np.asarray(picture(number, size))


def depth_of(pixels):
    """It takes all 16 bits, and can be worked out from any crop of the image."""
    return pixels[..., 0].astype(np.uint16) * 256 + pixels[..., 1]


def enlarged(pixels, times):
    return pixels.repeat(times, 0).repeat(times, 1)


def rgbd(root, image="rgb/{}.png", depth="depth/{}.png", numbers=range(4)):
    for number in numbers:
        put(root / image.format(number), png(colours(number)))
        put(root / depth.format(number), png(depth_of(colours(number))))
    return root


def assert_depth_fits(loader, count):
    samples = list(loader)
    assert len(samples) == count
    for sample in samples:
        assert sample["depth"].dtype == np.uint16
        assert np.array_equal(sample["depth"], depth_of(sample["image"]))


def offered(source, out):
    """Runs the first command that the refusal offers."""
    arguments = suggested_commands(cli("build", source, out, status=1).stderr)[0]
    assert "--pair" in arguments
    cli(*arguments, "--name", "it")
    return out / "it"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """With depth, a JPEG, a partner of twice the size, colour of 16 bits, and a rotated box."""
    root = tmp_path_factory.mktemp("pairs")
    source = rgbd(root / "raw")
    exif = Image.Exif()
    exif[0x013B] = "A Private Name"
    for number in range(4):
        put(source / f"right/{number}.jpg", encoded(picture(number), exif=exif))
        put(source / f"labelTxt/{number}.txt", f"{flat(CORNERS)} ship 0")
        put(source / f"HR/{number}x2.png", png(enlarged(colours(number), 2)))
        deep = colours(number).astype(np.uint16) * 251
        put(source / f"rgb/{number}_deep.png", cv2.imencode(".png", deep[..., ::-1])[1].tobytes())
    pair = {"depth": "depth", "right": source / "right", "hr": "HR", "deep": "_deep.png"}
    sw.build(source, root / "out", pair=pair, formats="tfrecord,arrayrecord,webdataset,parquet")
    return root / "out/raw/1.0.0"


def test_the_reader_gives_each_at_its_scale_and_depth(built):
    loader = sw.open(built)
    crops = loader.shuffle().crop(24, random=True).flip().repeat(3)
    after_a_map = loader.map(dict).crop((20, 30), random=True).flip()
    for sample in [*loader, *crops, *after_a_map]:
        image = sample["image"]
        assert np.array_equal(sample["depth"], depth_of(image))
        assert np.array_equal(sample["hr"], enlarged(image, 2))
        assert np.array_equal(sample["deep"], image.astype(np.uint16) * 251)
        assert np.abs(sample["right"].astype(int) - image).mean() < 12
    batch = loader.resize((32, 32), fit="pad").batch(4)[0]
    assert (batch["depth"].shape, batch["hr"].shape) == ((4, 32, 32), (4, 64, 64, 3))
    assert np.abs(batch["deep"] / 251 - batch["image"]).mean() < 1
    assert set(batch["depth"].flat) <= {0, *np.ravel([depth_of(colours(number)) for number in range(4)])}


def test_it_is_verified_shown_and_keeps_no_name_or_path(built, tmp_path):
    cli("verify", built, "--deep")
    cli("report", built, "-o", tmp_path / "report.html")
    assert "depth" in cli("info", built).stdout
    assert "no place for the pair" in cli("export", built, tmp_path / "x", "--as", "coco", status=2).stderr
    cli("show", built, "-n", "1", "-o", tmp_path / "sheet.png")
    width, height = Image.open(tmp_path / "sheet.png").size
    assert width > 3 * height
    stored = b"".join(path.read_bytes() for path in built.rglob("*") if path.is_file())
    assert b"A Private Name" not in stored and str(built.parents[2]).encode() not in stored


def test_a_built_dataset_and_a_recipe_keep_them(built, tmp_path):
    sw.build(built, tmp_path, name="small", resize=20)
    sample = sw.open(tmp_path / "small")[0]
    assert [sample[name].shape[:2] for name in ("depth", "hr", "deep")] == [(20, 24), (40, 48), (20, 24)]

    source = built.parents[2] / "raw"
    put(tmp_path / "recipe.toml", cli("recipe", built).stdout)
    cli("build", source, tmp_path / "again", "--config", tmp_path / "recipe.toml")
    assert manifest.load(str(tmp_path / "again/raw/1.0.0")).digest == manifest.load(str(built)).digest


def test_diff_sees_a_changed_partner_and_like_finds_them_again(tmp_path):
    source = rgbd(tmp_path / "raw")
    sw.build(source, tmp_path, name="one", pair="depth=depth")
    put(source / "depth/2.png", png(np.full((40, 48), 999, np.uint16)))
    sw.build(source, tmp_path, name="two", like=tmp_path / "one")
    changed = cli("diff", tmp_path / "one", tmp_path / "two").stdout
    assert "rgb/2.png" in changed and "rgb/1.png" not in changed


def test_the_refusal_of_split_folders_offers_a_pair(tmp_path):
    rgbd(tmp_path / "raw/train")
    for number in range(2):  # The names are train's, and the pictures are not.
        put(tmp_path / f"raw/val/rgb/{number}.png", png(colours(9 + number)))
        put(tmp_path / f"raw/val/depth/{number}.png", png(depth_of(colours(9 + number))))
    dataset = offered(tmp_path / "raw", tmp_path / "out")
    assert_depth_fits(sw.open(dataset, "train"), 4)
    assert_depth_fits(sw.open(dataset, "val"), 2)
    assert not sw.open(dataset).classes


@pytest.mark.parametrize(
    "paths", [("images/rgb_{}.png", "depth/depth_{}.png"), ("a/{}.png", "a/{}.depth.png")]
)
def test_other_refusals_offer_a_pair(tmp_path, paths):
    assert_depth_fits(sw.open(offered(rgbd(tmp_path / "raw", *paths), tmp_path / "out")), 4)


def test_before_and_after_share_a_mask(tmp_path):
    for number in range(4):
        changed = np.zeros((40, 48), np.uint8)
        changed[5:20, 5 * number : 30] = 255
        before = colours(number)
        put(tmp_path / f"raw/A/{number}.png", png(before))
        put(tmp_path / f"raw/B/{number}.png", png(before ^ changed[..., None]))
        put(tmp_path / f"raw/label/{number}.png", png(changed))
    samples = list(sw.open(offered(tmp_path / "raw", tmp_path / "out")))
    assert len(samples) == 4
    for sample in samples:
        assert np.array_equal((sample["image"] != sample["b"]).all(axis=2), sample["segmentation"] == 1)


def test_columns_and_a_tars_member_are_pairs(tmp_path):
    source = rgbd(tmp_path / "raw", depth="maps/far{}.png")
    put(source / "t.csv", "image,Depth Map\n" + "".join(f"rgb/{n}.png,maps/far{n}.png\n" for n in range(4)))
    sw.build(source / "t.csv", tmp_path, name="table", pair=["depth=Depth Map"])
    assert_depth_fits(sw.open(tmp_path / "table"), 4)
    images = [{"bytes": png(colours(number))} for number in range(4)]
    maps = [{"bytes": png(depth_of(colours(number)))} for number in range(4)]
    pyarrow.parquet.write_table(pyarrow.table({"image": images, "far": maps}), tmp_path / "train.parquet")
    sw.build(tmp_path / "train.parquet", tmp_path, name="rows", pair=["depth=far"])
    assert_depth_fits(sw.open(tmp_path / "rows"), 4)
    with tarfile.open(tmp_path / "0.tar", "w") as tar:
        for number in range(4):
            tar.add(source / f"rgb/{number}.png", f"{number}.png")
            tar.add(source / f"maps/far{number}.png", f"{number}.depth.png")
    sw.build(tmp_path / "0.tar", tmp_path, name="tar", pair=["depth=.depth.png"])
    assert_depth_fits(sw.open(tmp_path / "tar"), 4)


def test_a_missing_or_ill_fitting_partner_is_a_bad_sample(tmp_path):
    source = rgbd(tmp_path / "raw", numbers=range(14))
    (source / "depth/0.png").rename(source / "depth/stray.png")
    faults = {
        1: (png(np.zeros((40, 40), np.uint16)), "it is 40x40, and its image is 48x40"),
        2: (png(np.zeros((20, 24), np.uint16)), "it is 24x20"),
        3: (png(np.zeros((40, 48), np.uint8)), "its pixels are uint8"),
        4: (png(depth_of(colours(4)))[:200], "depth/4.png"),
        5: (encoded(Image.new("F", (48, 40)), "TIFF"), "--companion"),
    }
    for number, (data, _) in faults.items():
        put(source / f"depth/{number}.png", data)
    put(source / "depth/6.png", encoded(Image.fromarray(depth_of(colours(6))), "TIFF"))
    put(source / "depth/7.png", encoded(Image.fromarray(depth_of(colours(7))), "PPM"))
    (source / "depth/8.png").rename(source / "depth/8.PNG")
    done = cli("build", source, tmp_path / "out", "--pair", "depth=depth", "--max-errors", "6")
    assert "stray.png" in done.stdout + done.stderr
    rejects = rejects_of(tmp_path / "out/raw/1.0.0")
    assert rejects["rgb/0.png"].startswith("no depth")
    for number, (_, reason) in faults.items():
        assert reason in rejects[f"rgb/{number}.png"]
    assert_depth_fits(sw.open(tmp_path / "out/raw"), 8)


@pytest.mark.parametrize("pair", ["label=depth", "width=depth", "Depth=depth", "depth", "depth=nowhere"])
def test_a_pair_that_cannot_be_is_refused(tmp_path, pair):
    with pytest.raises(UsageError, match="--pair"):
        sw.build(rgbd(tmp_path / "raw") / "rgb", tmp_path / "out", pair=pair)


@pytest.mark.parametrize("frame", ["stored", "upright", "tagged"])
def test_partners_turn_with_their_photos(tmp_path, frame):
    """Only the quarter turns show the frame, and they settle it for the rest."""
    for orientation in range(1, 9):
        upright = colours(orientation)
        put(tmp_path / f"rgb/{orientation}.png", png(as_stored(upright, orientation), orientation))
        depth = as_stored(depth_of(upright), 1 if frame == "upright" else orientation)
        put(tmp_path / f"far/{orientation}.png", png(depth, orientation if frame == "tagged" else 1))
    sw.build(tmp_path / "rgb", tmp_path / "out", pair={"depth": tmp_path / "far"})
    assert_depth_fits(sw.open(tmp_path / "out/rgb"), 8)


@pytest.mark.parametrize(
    ("where", "partner", "images", "spare", "bad"),
    [
        (
            "depth",
            "depth/{}.png",
            ["0.bmp", "A.png", "t_1x2.png", "7_left.png"],
            ["a", "t_1x3", "7_right"],
            5,
        ),
        (".depth.png", "rgb/{}.depth.png", ["0.bmp"], [], 2),
    ],
)
def test_an_image_with_no_partner_gets_no_others(tmp_path, where, partner, images, spare, bad):
    raw = rgbd(tmp_path / "raw", depth=partner, numbers=range(5))
    for name in images:
        picture(8).save(raw / "rgb" / name)
    for stem in spare:
        put(raw / partner.format(stem), png(depth_of(colours(9))))
    built = sw.build(raw, tmp_path / "out", pair={"depth": where}, max_errors=bad, workers=1)
    assert built["num_rejected"] == bad
    assert_depth_fits(sw.open(tmp_path / "out/raw"), 4)


def test_tiles_decode_each_file_once(tmp_path, monkeypatch):
    source = rgbd(tmp_path / "raw", "images/{}.png", numbers=range(2))
    for number in range(2):
        put(source / f"masks/{number}.png", png(enlarged(np.uint8([[0, 1]]), 24).repeat(2, 0)[:40]))
        put(source / f"images/{number}.near.png", png(depth_of(colours(number))))
    calls = collections.Counter()

    def count(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: calls.update([module]) or real(*given))

    with open_job(
        source, tmp_path / "out", pair="depth=depth", companion="near.png", tile=16, workers=1
    ) as job:
        count(masks, "decode_mask")
        count(further_images, "loaded_values")
        count(partners, "loaded_values")
        with beam.Pipeline(runner="FnApiRunner") as pipeline:
            _ = pipeline | transforms.ScanSource(job) | transforms.PrepareImages(job)
    assert calls == {masks: 2, further_images: 2, partners: 2}


def test_stock_readers_and_tensorflow(built):
    code = """
import io, json, sys, numpy as np, tensorflow_datasets as tfds, shardwright as sw
def total(samples):
    return {name: sum(int(one[name].sum()) for one in samples) for name in ("depth", "hr", "deep")}
stock = list(tfds.as_numpy(tfds.builder_from_directory(sys.argv[1]).as_dataset(split="train")))
ours = sw.open(sys.argv[1]).crop(16).batch(2).to_tf(as_supervised="hr")
_, target = next(iter(ours))
whole = list(sw.open(sys.argv[1]).to_tf().as_numpy_iterator())
shapes = [stock[0]["right"].shape, list(target.shape), stock[0]["objects"]["corners"].tolist()]
print(json.dumps([total(stock), total(whole), str(stock[0]["depth"].dtype), *shapes]))
"""
    samples = list(sw.open(built))
    sums = {name: sum(int(one[name].sum()) for one in samples) for name in ("depth", "hr", "deep")}
    assert run_python(code, built) == [sums, sums, "uint16", [40, 48, 3], [2, 32, 32, 3], [CORNERS]]


def test_stock_webdataset_and_pytorch(built):
    code = """
import json, sys, numpy as np, shardwright as sw
exec(sys.argv[2])
tars = wds.WebDataset(sys.argv[3], shardshuffle=False)
pairs = tars.decode(wds.handle_extension("depth.png", read_mask), "rgb8").to_tuple("png", "depth.png")
fits = [np.array_equal(depth, image[..., 0].astype(int) * 256 + image[..., 1]) for image, depth in pairs]
loader = sw.open(sys.argv[1]).crop(16).batch(2)
_, hr = next(iter(loader.to_dataloader(as_supervised="hr", num_workers=1)))
depth = next(iter(loader.to_torch()))["depth"]
corners = [fields["objects"]["corners"] for _, fields in ds]
print(json.dumps([fits, corners, list(hr.shape), list(depth.shape), str(depth.dtype)]))
"""
    lines = WebDatasetOutput().loading_code(str(built), manifest.load(str(built)), "train")["WebDataset"]
    [tar] = built.glob("webdataset/*.tar")
    expected = [[True] * 4, [[CORNERS]] * 4, [2, 3, 32, 32], [2, 16, 16], "torch.uint16"]
    assert run_python(code, built, "\n".join(lines), tar) == expected
