"""This package as a wheel for workers, however it was installed, with the launcher's codecs pinned."""

import base64
import contextlib
import hashlib
import zipfile
from importlib import metadata
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import SetupOptions

import shardwright
from shardwright.images.recipe import codec_versions

# What else workers import. Their image has Beam and NumPy, and TFDS runs on the launcher alone.
_LIBRARIES = ("aiohttp", "braceexpand", "fsspec", "gcsfs", "google-crc32c", "s3fs")


def _requirements() -> list[str]:
    pins = [f"{name}=={version}" for name, version in codec_versions().items()]
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            pins.append(f"{name}=={metadata.version(name)}")
    return pins


def build_wheel(folder: str) -> str:
    """Zip the package as it is imported here. That needs no source tree, build tool or network."""
    root, version = Path(shardwright.__file__).parent, shardwright.__version__
    files = {
        f"shardwright/{path.relative_to(root).as_posix()}": path.read_bytes()
        for path in sorted(root.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    info = f"shardwright-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", "Name: shardwright", f"Version: {version}"]
    files[f"{info}/METADATA"] = "\n".join(
        [*fields, *(f"Requires-Dist: {r}" for r in _requirements()), ""]
    ).encode()
    files[f"{info}/WHEEL"] = (
        b"Wheel-Version: 1.0\nGenerator: shardwright\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    record = [
        f"{name},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}"
        for name, data in files.items()
    ]
    files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,", ""]).encode()
    path = Path(folder, f"shardwright-{version}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in files.items():
            wheel.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return str(path)


def ship_package(pipeline: beam.Pipeline, folder: str) -> None:
    """Have each worker install the wheel when it starts. `folder` must last until the job is submitted."""
    setup = pipeline.options.view_as(SetupOptions)
    setup.extra_packages = [*(setup.extra_packages or []), build_wheel(folder)]
