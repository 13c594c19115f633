"""This package as a wheel for workers, however it was installed, with the launcher's libraries pinned."""

import base64
import contextlib
import hashlib
import zipfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import SetupOptions

import shardwright
from shardwright.images.recipe import codec_versions
from shardwright.job import Job
from shardwright.recipe.steps import MODEL_LIBRARIES

# What workers import besides the codecs. Their image has Beam and NumPy, and TFDS runs on the launcher alone.
_WORKER_LIBRARIES = (
    *("aiohttp", "fsspec", "gcsfs", "s3fs", "yarl"),
    *("braceexpand", "cloudpickle", "google-crc32c", "orjson", "pycocotools", "zstandard"),
)


def stage_package(pipeline: beam.Pipeline, job: Job, folder: str) -> None:
    """Have each worker install the wheel when it starts. `folder` must last until the job is submitted."""
    of_outputs = [library for output in job.outputs for library in output.libraries]
    of_model = MODEL_LIBRARIES if job.options.embed else ()
    wheel = build_wheel(folder, [*_WORKER_LIBRARIES, *job.source.worker_libraries, *of_outputs, *of_model])
    setup = pipeline.options.view_as(SetupOptions)
    setup.extra_packages = [*(setup.extra_packages or []), wheel]


def build_wheel(folder: str, libraries: Iterable[str]) -> str:
    """Zip the package as it is imported here, and give the path. That needs no build tool or network."""
    version = shardwright.__version__
    info_folder = f"shardwright-{version}.dist-info"
    description = ["Metadata-Version: 2.1", "Name: shardwright", f"Version: {version}"]
    description += [f"Requires-Dist: {requirement}" for requirement in _requirements(libraries)]

    files = _package_files()
    files[f"{info_folder}/METADATA"] = _text_file(description)
    files[f"{info_folder}/WHEEL"] = _text_file(
        ["Wheel-Version: 1.0", "Generator: shardwright", "Root-Is-Purelib: true", "Tag: py3-none-any"]
    )
    record = [_record_line(name, data) for name, data in files.items()]
    files[f"{info_folder}/RECORD"] = _text_file([*record, f"{info_folder}/RECORD,,"])

    path = Path(folder, f"shardwright-{version}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in files.items():
            wheel.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return str(path)


def _requirements(libraries: Iterable[str]) -> list[str]:
    """The codecs, and those of the libraries that are installed here, each at its version here."""
    versions = dict(codec_versions())
    for name in libraries:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return [f"{name}=={version}" for name, version in versions.items()]


def _package_files() -> dict[str, bytes]:
    root = Path(shardwright.__file__).parent
    files = {}
    for path in sorted(root.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            files[f"shardwright/{path.relative_to(root).as_posix()}"] = path.read_bytes()
    return files


def _record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(data)}"


def _text_file(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
