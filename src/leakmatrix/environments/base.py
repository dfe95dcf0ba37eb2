"""The image that cells stand on: the matrix's own, Debian's from a registry, or one made here."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from leakmatrix import console
from leakmatrix.environments import debian, registry, store
from leakmatrix.environments.layers import (
    CACHE_LABEL,
    LAYER_REPOSITORY,
    Layers,
    cache_id,
    variables_of,
)
from leakmatrix.errors import BuildError, Unavailable

DEFAULT = "debian:12-slim"
_REPOSITORY = "leakmatrix-base"


@dataclass(frozen=True, kw_only=True)
class BasePin:
    name: str | None = None  # as the matrix spells it
    digest: str | None = None  # in its registry
    layers: str | None = None  # a digest of its contents
    debs: tuple[debian.Deb, ...] = ()  # of a bootstrapped base

    @property
    def reference(self) -> str:
        name = self.name or DEFAULT
        return f"{_repository(name)}@{self.digest}" if self.digest else name


@dataclass(frozen=True, kw_only=True)
class Base:
    image: str
    key: str  # changes with its contents
    description: str
    pin: BasePin
    variables: Mapping[str, str] = field(default_factory=dict)


def find(layers: Layers, wanted: BasePin, *, refresh: bool = False) -> Base:
    """An image that the engine already has is taken without asking a registry."""
    if wanted.debs:
        return _bootstrapped(layers, wanted.debs)
    name, reference = wanted.name or DEFAULT, wanted.reference
    free_choice = wanted == BasePin()
    if refresh or not layers.inspect(reference):
        if free_choice and not refresh and layers.api.images(_REPOSITORY, quiet=True):
            return _bootstrapped(layers, _debs(None))
        if (problem := registry.pull(layers, reference)) and not layers.inspect(reference):
            if not free_choice:
                raise BuildError(f"cannot pull the base image {reference}", problem)
            console.say(f"No registry serves {DEFAULT}: bootstrapping a Debian 12 base instead.")
            return _bootstrapped(layers, _debs(store.age_of_run() if refresh else None))
    image = layers.api.inspect_image(reference)
    if image["Architecture"] != debian.ARCHITECTURE:
        raise Unavailable(
            f"{name} is for {image['Architecture']}, and this machine builds for "
            f"{debian.ARCHITECTURE}: use an engine of the same architecture"
        )
    key = store.digest(image["RootFS"]["Layers"])
    if wanted.layers not in (None, key):
        raise BuildError(f"the lock is stale: {name} has other contents now; run `leakmatrix lock`")
    known = (entry.partition("@") for entry in image.get("RepoDigests") or ())
    digests = (digest for at, _, digest in known if _same_repository(at, _repository(name)))
    pin = BasePin(name=wanted.name, digest=next(digests, None), layers=key)
    variables = variables_of(image)
    key, description = store.digest(key, variables), name.rpartition("/")[2]
    return Base(image=reference, key=key, description=description, pin=pin, variables=variables)


def _same_repository(one: str, other: str) -> bool:
    """Engines differ in whether they spell out `docker.io/library/`."""
    return len({at.removeprefix("docker.io/").removeprefix("library/") for at in (one, other)}) == 1


def _repository(name: str) -> str:
    path, slash, last = name.partition("@")[0].rpartition("/")
    return path + slash + last.partition(":")[0]


def _debs(max_age: float | None) -> tuple[debian.Deb, ...]:
    key = store.digest("signed debian", debian.SUITE, debian.ARCHITECTURE)
    kind = tuple[debian.Deb, ...]
    return store.remember(key, kind, debian.current_packages, what="Debian", max_age=max_age)


def _bootstrapped(layers: Layers, debs: tuple[debian.Deb, ...]) -> Base:
    key = store.digest(debs, debian.CONFIGURE)
    image = f"{_REPOSITORY}:{key}"
    label = [f"LABEL {CACHE_LABEL}={cache_id()}"]

    def make() -> None:
        with store.scratch() as scratch:
            # A name of its own: a run with another cache may be at the same step on this engine.
            unpacked = f"{LAYER_REPOSITORY}:{scratch.name}"
            debian.write_root(debs, scratch / "root.tar")
            root_file = str(scratch / "root.tar")
            layers.api.import_image_from_file(root_file, unpacked, changes=label)
        try:
            command = ["/bin/sh", "-ec", debian.CONFIGURE]
            with layers.ran(unpacked, command, "cannot bootstrap Debian") as container:
                root = layers.api.export(container)  # one layer, without the packages themselves
                layers.api.import_image_from_stream(root, image, changes=label)
        finally:
            layers.api.remove_image(unpacked)

    layers.once(image, make)
    description = "a bootstrapped Debian 12"
    return Base(image=image, key=key, description=description, pin=BasePin(debs=debs))
