"""Very large images, and machines that run out of memory or disk."""

import errno
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from support import class_folders, cli, cli_json, encoded, picture, put, run_python

from shardwright import StorageError, storage
from shardwright.common import machine
from shardwright.errors import OutOfMemoryError
from shardwright.features.spatial import mask_pixels
from shardwright.images import convert
from shardwright.runners.failures import error_from_exception
from shardwright.storage import sorting
from shardwright.transforms.shared.memory import ImageMemory

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and RLIMIT_AS")


@pytest.fixture
def budget(tmp_path, monkeypatch):
    """1,280 bytes, so that a share is 10."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return ImageMemory(1280, str(tmp_path / "notes"))


def test_images_in_hand_never_pass_the_budget_and_one_past_it_runs_alone(budget):
    in_hand, seen = [], []

    def work(size):
        with budget.reserve("a.png", size):
            in_hand.append(size)
            seen.append(list(in_hand))
            threading.Event().wait(0.01)
            in_hand.remove(size)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, [500, 700, 5000, 300, 641, 640] * 4))
    assert len(seen) == 24 and all(sum(sizes) <= 1280 or sizes == [5000] for sizes in seen)
    with budget.reserve("a.png", 640), budget.reserve("b.png", 640), budget.reserve("small.png", 9):
        pass  # Those that fit do not wait.


HOLD = """
import sys
from shardwright.transforms.shared.memory import ImageMemory
with ImageMemory(1280, "").reserve("a.png", 1280):
    print(flush=True)
    sys.stdin.read()
"""


def test_the_budget_is_shared_between_processes_and_a_killed_one_gives_its_part_back(budget, tmp_path):
    def work():
        with budget.reserve("b.png", 10):
            pass

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with (
        ThreadPoolExecutor() as pool,
        subprocess.Popen([sys.executable, "-c", HOLD], env=env, **pipes) as holder,
    ):
        assert holder.stdout.readline()
        waiting = pool.submit(work)
        with pytest.raises(TimeoutError):
            waiting.result(0.3)
        holder.kill()
        waiting.result(60)


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [
        ("0::/slurm/job_7/task_0", "/sys/fs/cgroup/slurm/job_7/memory.max"),
        ("3:cpu:/\n4:memory:/slurm/job_7", "/sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes"),
    ],
)
def test_a_containers_limit_counts_for_the_machines_memory(monkeypatch, membership, limit_file):
    files = {"/proc/self/cgroup": membership, limit_file: "4096"}
    monkeypatch.setattr(machine, "_text_of", lambda path: files.get(path, "max"))
    assert machine.memory_limit.__wrapped__() == (4096, "/slurm/job_7")


@pytest.mark.parametrize("options", [{}, {"lossless": True}, {"icc_profile": b"x"}], ids=str)
def test_a_webps_size_is_read_from_its_header(options):
    assert convert.size_of(encoded(picture(0, (301, 77)), "WEBP", **options)) == (301, 77)


UNDER_LIMITS = """
import functools, gc, json, pathlib, resource, sys
import psutil
from shardwright.errors import OutOfMemoryError
from shardwright.images.prepare import SourceImage
from shardwright.images.recipe import BadImage, Recipe
from shardwright.transforms.shared.memory import ImageMemory

def outcome(path, megabytes):
    data, reserve = path.read_bytes(), functools.partial(ImageMemory(None, sys.argv[1]).reserve, path.name)
    gc.collect()  # Else the last image, freed later, would make room for this one.
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (megabytes << 20), hard))
    try:
        return str(SourceImage(data, Recipe(16), None, reserve).prepared().size)
    except (BadImage, OutOfMemoryError) as error:
        return str(error).partition(",")[0].partition(":")[0]
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (hard, hard))

paths = sorted(pathlib.Path(sys.argv[1]).iterdir())
print(json.dumps({path.name: [outcome(path, room) for room in (999, 8, 20, 45, 70, 999)] for path in paths}))
"""


@linux_only
def test_however_little_memory_is_left_a_sound_image_is_never_called_damaged(tmp_path):
    image = Image.new("RGB", (3000, 3000), "teal")
    put(tmp_path / "progressive.jpg", encoded(image, progressive=True, subsampling=0))
    put(tmp_path / "cmyk.jpg", encoded(image.convert("CMYK"), progressive=True))
    put(tmp_path / "lossy.webp", encoded(image, "WEBP", method=0))
    put(tmp_path / "alpha.png", encoded(image.convert("RGBA"), "PNG", compress_level=1))
    put(tmp_path / "lzw.tif", encoded(image, "TIFF", compression="tiff_lzw"))
    put(tmp_path / "cut.webp", (tmp_path / "lossy.webp").read_bytes()[:500])
    no_reserves = {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_ARENA_MAX": "1"}
    outcomes = run_python(UNDER_LIMITS, tmp_path, env=no_reserves)
    assert outcomes.pop("cut.webp")[-1] == "damaged or truncated image"
    for name, seen in outcomes.items():
        assert set(seen) == {"(16, 16)", f"ran out of memory on {name}"} and seen[-1] == "(16, 16)"


def test_running_out_of_memory_is_no_verdict_on_a_mask_and_is_said_plainly(budget, monkeypatch):
    def fail(image):
        raise MemoryError

    monkeypatch.setattr(mask_pixels, "_pixels_of", fail)
    with pytest.raises(OutOfMemoryError, match=r"on m\.png"), budget.reserve("m.png", 1):
        mask_pixels.decode_mask(encoded(picture(0), "PNG"))
    for error in (MemoryError(), RuntimeError("Traceback:\n  ...\nMemoryError: [while running 'Sort']")):
        assert "ran out of memory" in str(error_from_exception(error))


# Each process of a build loads it. It strikes in the one that decodes the large image.
SITECUSTOMIZE = """
import os, resource
from PIL import ImageFile
load = ImageFile.ImageFile.load

def short_of_memory(image):
    if image.width > 1000:
        if os.environ["FAULT"] == "killed":
            os.kill(os.getpid(), 9)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (30 << 20), resource.RLIM_INFINITY))
    return load(image)

ImageFile.ImageFile.load = short_of_memory
"""


@linux_only
def test_a_build_that_runs_out_of_memory_names_the_file_and_caches_no_verdict(tmp_path):
    raw = class_folders(tmp_path / "pets", 2)
    put(raw / "cat/large.png", encoded(Image.new("RGB", (4500, 4500), "teal"), "PNG", compress_level=1))
    site = put(tmp_path / "site/sitecustomize.py", SITECUSTOMIZE).parent
    path = os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])
    build = ("build", raw, tmp_path / "out", "--resize", 32, "--max-errors", 1, "--workers", 1)
    for fault, said in (("refused", "ran out of memory on"), ("killed", "was being decoded:")):
        assert (
            f"{said} cat/large.png" in cli(*build, status=1, env={"PYTHONPATH": path, "FAULT": fault}).stderr
        )
    summary = cli_json(*build, "--image-memory", "100MB")
    assert (summary["num_rejected"], summary["splits"]["train"]["num_samples"]) == (0, 5)


def test_a_full_temporary_folder_is_named(monkeypatch):
    def full(*arguments, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    monkeypatch.setattr(tempfile, "NamedTemporaryFile", full)
    monkeypatch.setattr(sorting, "_ITEMS_IN_MEMORY", 2)
    for action in (lambda: list(sorting.sorted_stream(iter("abc"))), lambda: storage.write("s3://b/k", b"")):
        with pytest.raises(StorageError, match=f"temporary folder {tempfile.gettempdir()}: .*TMPDIR"):
            action()
