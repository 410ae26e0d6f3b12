"""Image references in chart values and in objects: finding them, and moving them to the site's registry."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from .._kube.objects import Object

IMAGE_KEY = re.compile(r"(?i).*(repository|image|registry)|relatedImage\w+")
REGISTRY_HOST = re.compile(r"([a-z0-9-]+(\.[a-z0-9-]+)*\.[a-z]+(:\d+)?|[a-z0-9.-]+:\d+(?=/))(/|$)")
REFERENCE = re.compile(r"[a-z0-9][\w.-]*[/:][\w./:@-]+")


class Use(NamedTuple):
    """One place where an object names an image.

    `section` is the map that names the image, and `path` leads to it from the object's kind.
    """

    path: tuple[str, ...]
    section: Mapping[str, Any]
    reference: str


def qualified(reference: str) -> str:
    """The full reference, as a container engine reads it: busybox is docker.io/library/busybox."""
    whole = reference if REGISTRY_HOST.match(reference) else f"docker.io/{reference}"
    return re.sub(r"^docker\.io/(?!library$)(?=[^/]+$)", "docker.io/library/", whole)


def relocated(values: Mapping[str, Any], registry: str, keep: Collection[str] = (), parent: str = "") -> Object:
    """Return only the image references in `values`, moved from HOST/PATH to REGISTRY/HOST/PATH.

    Those in `keep` are not moved.
    """
    moved: Object = {}
    for key, value in values.items():
        if isinstance(value, dict):
            if below := relocated(value, registry, keep, key):
                moved[key] = below
        elif isinstance(value, str) and (IMAGE_KEY.fullmatch(key) or parent == "images"):
            if value in keep or value.startswith(f"{registry}/"):
                continue
            follows_a_prefix = values.get("registry" if key == "repository" else "repository") or (
                key != "registry" and values.get("registry")
            )
            if REGISTRY_HOST.match(value):
                is_a_prefix = key in ("repository", "registry") and isinstance(values.get("image"), str)
                moved[key] = f"{registry}/{value if is_a_prefix else qualified(value)}"
            elif REFERENCE.fullmatch(value) and not follows_a_prefix:
                moved[key] = f"{registry}/{qualified(value)}"
    return moved


def uses(value: Any, path: tuple[str, ...]) -> Iterator[Use]:
    """Every image that an object names, in any of the vendors' spellings, outside the parts that are switched off."""
    if isinstance(value, list):
        for item in value:
            yield from uses(item, path)
    if not isinstance(value, dict) or False in (value.get("enabled"), value.get("enable")):
        return
    texts = {key: item for key, item in value.items() if isinstance(item, str) and item}
    name = "/".join(texts[key] for key in ("repository", "image") if key in texts)
    tag = texts.get("containerSHA") or texts.get("version") or texts.get("tag")
    if name and tag:
        yield Use(path, value, joined(name, tag))
        texts.pop("image", None)
    named = [text for key, text in texts.items() if key.lower().endswith("image")]
    if "IMAGE" in texts.get("name", "") and "value" in texts:
        named.append(texts["value"])
    yield from (Use(path, value, text) for text in named if REFERENCE.fullmatch(text))
    for key, item in value.items():
        yield from uses(item, (*path, key))


def split(reference: str) -> tuple[str, str]:
    """Split a reference into its repository and its version: the digest where there is one, else the tag."""
    name, _mark, digest = qualified(reference).partition("@")
    match = re.fullmatch(r"(.*):([^/:]+)", name)
    return match[1] if match else name, digest or (match[2] if match else "latest")


def joined(repository: str, version: str) -> str:
    return f"{repository}{'@' if version.startswith('sha256:') else ':'}{version}"
