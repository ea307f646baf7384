"""Load and verify model bundles."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from neuroserve_server.errors import BundleError
from neuroserve_server.models.manifest import (
    CLASSIFIER_FILE,
    CNN_MEMBER,
    GRADE_FILE,
    LATEST_FORMAT_VERSION,
    MANIFEST_FILE,
    NEIGHBORS_FILE,
    NETWORK_FILE,
    REGIONS_FILE,
    SECOND_STACK_FILE,
    STACK_FILE,
    VIT_FILE,
    VIT_HEAD_FILE,
    AnyManifest,
    ClassicalManifest,
    Manifest,
    RecordsManifest,
)
from neuroserve_server.models.sessions import Session, SliceNetwork

SHIPPED = Path(__file__).parent / "shipped"
DEFAULT_MODEL = "brain-tumor"
_KINDS: dict[str, type[AnyManifest]] = {
    "ensemble": Manifest,
    "classical": ClassicalManifest,
    "records": RecordsManifest,
}


@dataclass(frozen=True)
class SecondOpinion:
    transformer: Session  # from a close-up to features
    head: Session
    stack: Session  # of the members' votes and the head's


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    version: str
    network: SliceNetwork
    members: dict[str, Session]  # those that vote on the embedding
    stack: Session
    neighbors: Session
    second_opinion: SecondOpinion | None
    grade: Session | None
    regions: Session | None  # picks the tumor among the regions of fcm and kmeans


@dataclass(frozen=True)
class ClassicalBundle:
    manifest: ClassicalManifest
    version: str
    network: SliceNetwork
    classifier: Session


@dataclass(frozen=True)
class RecordsBundle:
    manifest: RecordsManifest
    version: str
    classifier: Session


AnyBundle = Bundle | ClassicalBundle | RecordsBundle


def load_bundles(folder: Path) -> dict[str, AnyBundle]:
    """The bundle that `folder` is, or those that it holds, by name and with the default first."""
    manifests = [*folder.glob(MANIFEST_FILE)] or sorted(folder.glob(f"[!.]*/{MANIFEST_FILE}"))
    if not manifests:
        raise BundleError(f"{folder} holds no model bundle: no {MANIFEST_FILE} was found.")
    loaded = [load_bundle(path.parent) for path in manifests]
    loaded.sort(key=lambda one: (one.manifest.name != DEFAULT_MODEL, not isinstance(one, Bundle)))
    bundles = {bundle.manifest.name: bundle for bundle in loaded}
    if len(bundles) < len(loaded):
        raise BundleError(f"Two bundles in {folder} have the same name. Remove or rename one.")
    return bundles


def load_bundle(folder: Path) -> AnyBundle:
    manifest = read_manifest(folder)

    def verified(name: str) -> bytes:
        try:
            content = (folder / name).read_bytes()
        except OSError as error:
            raise _damaged(folder, f"{name} cannot be read ({error.strerror})") from None
        if hashlib.sha256(content).hexdigest() != manifest.sha256.get(name):
            raise _damaged(folder, f"{name} does not match its SHA-256 sum")
        return content

    if isinstance(manifest, RecordsManifest):
        return RecordsBundle(manifest, manifest.version, Session(verified(CLASSIFIER_FILE)))
    network = SliceNetwork(verified(NETWORK_FILE))
    if isinstance(manifest, ClassicalManifest):
        classifier = Session(verified(CLASSIFIER_FILE))
        return ClassicalBundle(manifest, manifest.version, network, classifier)
    voters = [name for name in manifest.members if name != CNN_MEMBER]
    second = VIT_FILE, VIT_HEAD_FILE, SECOND_STACK_FILE
    return Bundle(
        manifest=manifest,
        version=manifest.version,
        network=network,
        members={name: Session(verified(f"{name}.onnx")) for name in voters},
        stack=Session(verified(STACK_FILE)),
        neighbors=Session(verified(NEIGHBORS_FILE)),
        second_opinion=SecondOpinion(*(Session(verified(name)) for name in second))
        if VIT_FILE in manifest.sha256
        else None,
        grade=Session(verified(GRADE_FILE)) if GRADE_FILE in manifest.sha256 else None,
        regions=Session(verified(REGIONS_FILE)) if REGIONS_FILE in manifest.sha256 else None,
    )


def read_manifest(folder: Path) -> AnyManifest:
    try:
        fields = json.loads((folder / MANIFEST_FILE).read_bytes())
        if fields["format_version"] > LATEST_FORMAT_VERSION:
            raise BundleError(f"The bundle {folder} is from a later release. Upgrade neuroserve.")
        return _KINDS[fields.get("kind", "ensemble")].model_validate(fields)
    except OSError as error:
        raise _damaged(folder, f"{MANIFEST_FILE} cannot be read ({error.strerror})") from None
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise _damaged(folder, f"{MANIFEST_FILE} has no valid {place}") from None
    except (ValueError, KeyError, TypeError):
        raise _damaged(folder, f"{MANIFEST_FILE} is not a manifest") from None


def _damaged(folder: Path, cause: str) -> BundleError:
    return BundleError(f"The bundle {folder} is damaged: {cause}. Copy or install it again.")
