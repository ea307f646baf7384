"""Write bundles."""

import hashlib
import tempfile
from pathlib import Path

from neuroserve_server.models.manifest import MANIFEST_FILE, BaseManifest
from neuroserve_training.errors import DataError
from neuroserve_training.progress import CONSOLE

SEEN_FILE = "seen.npy"  # a fingerprint of each image in training; only `evaluate` reads it


def sums(files: dict[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}


def check_replaceable(folder: Path) -> None:
    """Only a bundle, or nothing, is ever replaced."""
    if not folder.exists():
        return
    if folder.is_dir():
        names = {path.name for path in folder.iterdir()}
        others = {name for name in names if not name.endswith(".onnx")} - {SEEN_FILE}
        if not names or others == {MANIFEST_FILE}:
            return
    raise DataError(f"{folder} holds something else than a bundle. Choose another --out.")


def write_bundle(folder: Path, files: dict[str, bytes], manifest: BaseManifest) -> None:
    """An earlier bundle stays whole until the new one is."""
    check_replaceable(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        for name, content in files.items():
            (new / name).write_bytes(content)
        write_manifest(new, manifest)
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        new.rename(folder)
    CONSOLE.print(f"Wrote {folder}, version {manifest.version}.")


def write_manifest(folder: Path, manifest: BaseManifest) -> None:
    partial = folder / f"{MANIFEST_FILE}.partial"
    partial.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    partial.replace(folder / MANIFEST_FILE)
