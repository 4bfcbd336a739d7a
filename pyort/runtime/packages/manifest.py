"""Reads a package's manifest and components, and resolves the paths in them. docs/packages.md describes the format."""

from __future__ import annotations

import json
import os
import re
from typing import Any, NamedTuple

from pyort.base.errors import InvalidArgument, NoSuchFile, NotFound

MANIFEST, COMPONENT_FILE, ASSETS = "manifest.json", "component.json", "shared_assets"
LAYOUTS = ("portable", "installed")
MAX_JSON_BYTES = 64 << 20
_URI = re.compile(r"(sha256:[0-9a-f]{64})(?:/(.*))?", re.DOTALL)

Json = dict[str, Any]
# These give the types of each kind of object's fields.
_FREE = {"additional_metadata": object}
_MANIFEST_FIELDS = dict.fromkeys(("package_name", "package_version", "description", "layout"), str) | _FREE
_MANIFEST_FIELDS |= {"schema_version": object, "components": dict, ASSETS: dict}
_COMPONENT_FIELDS = {"component_name": str, "variants": dict} | _FREE
_VARIANT_FIELDS = dict.fromkeys(("variant_directory", "ep", "device", "compatibility_string"), str) | _FREE
_VARIANT_FIELDS |= {"executor_info": dict}


def parse_json(text: str | bytes, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"{what}: JSON parse error: {error}") from None


def read_json(path: str) -> Any:
    if not os.path.isfile(path):
        raise NoSuchFile(f"the file {path!r} does not exist")
    with open(path, "rb") as file:
        content = file.read(MAX_JSON_BYTES + 1)
    if len(content) > MAX_JSON_BYTES:
        raise InvalidArgument(f"{path!r} is larger than the limit of {MAX_JSON_BYTES} bytes")
    return parse_json(content, repr(path))


def is_within(path: str, folder: str) -> bool:
    return os.path.commonpath((os.path.abspath(path), folder)) == folder


def asset_folder(root: str, uri: str) -> str:
    return os.path.join(root, ASSETS, uri.replace(":", "-"))


class Component(NamedTuple):
    body: Json
    file: str | None = None  # A component that is not inside the manifest has a file of its own.


class Package:
    """A package as it is in memory. One that has not been written yet has no root."""

    def __init__(self, *, allows_external: bool = False, follows_links: bool = True, is_strict: bool = True) -> None:
        self.root = ""
        self.manifest: Json = {"schema_version": "1.0", "layout": LAYOUTS[0], "components": {}}
        self.components: dict[str, Component] = {}
        self.assets: dict[str, str] = {}  # This has the folder for each URI.
        self._allows_external, self._follows_links, self._is_strict = allows_external, follows_links, is_strict

    def load(self, root: str) -> None:
        if not os.path.isdir(root):
            raise NoSuchFile(f"package_root {root!r} is not a directory")
        self.root, self.manifest = os.path.realpath(root), read_json(os.path.join(root, MANIFEST))
        self._check(self.manifest, {}, "manifest", "schema_version", is_strict=False)
        major, minor = self.version
        if major != 1:
            raise InvalidArgument(f"manifest: schema_version major {major} is not supported; the only one known is 1")
        self._is_strict &= minor == 0  # A later minor version may add fields.
        self._check(self.manifest, _MANIFEST_FIELDS, "manifest", "components", is_strict=self._is_strict)
        if self.layout not in LAYOUTS:
            raise InvalidArgument(f"manifest: layout must be 'portable' or 'installed', not {self.layout!r}")
        self.components = {
            name: self.read_component(name, entry) for name, entry in self.manifest["components"].items()
        }
        self.assets = self._find_assets()
        for name, component in self.components.items():
            for variant, body in component.body["variants"].items():
                if "variant_directory" in body:
                    self.resolve(body["variant_directory"], self.folder_of(name), must_exist=True)
                for executor in body.get("executor_info", ()) if self._is_strict else ():
                    self.executor_info(name, variant, executor)

    @property
    def version(self) -> tuple[int, int]:
        stated = self.manifest["schema_version"]
        if not (match := re.fullmatch(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?", str(stated))):
            raise InvalidArgument(f'manifest: schema_version must be like "1.0", not {stated!r}')
        return int(match[1]), int(match[2] or 0)

    @property
    def layout(self) -> str:
        return self.manifest.get("layout", LAYOUTS[0])

    def _check(self, body: Any, fields: dict[str, Any], what: str, required: str = "", *, is_strict: bool) -> None:
        if not isinstance(body, dict):
            raise InvalidArgument(f"{what}: it must be a JSON object")
        if required and required not in body:
            raise InvalidArgument(f"{what}: missing required {required!r}")
        for key, value in body.items():
            if key not in fields and is_strict:
                raise InvalidArgument(f"{what}: unknown field {key!r}")
            if not isinstance(value, fields.get(key, object)):
                raise InvalidArgument(f"{what}: {key!r} must be {'a string' if fields[key] is str else 'an object'}")

    def check_variant(self, name: str, body: Any) -> None:
        self._check(body, _VARIANT_FIELDS, f"variant {name!r}", is_strict=self._is_strict)
        if not all(isinstance(info, (str, dict)) for info in body.get("executor_info", {}).values()):
            raise InvalidArgument(f"variant {name!r}: each executor_info must be an object or a path")

    def component_file(self, reference: str) -> str:
        path = self.resolve(reference)
        is_file = os.path.isfile(path) or (path.endswith(".json") and not os.path.isdir(path))
        return path if is_file else os.path.join(path, COMPONENT_FILE)

    def read_component(self, name: str, entry: Any) -> Component:
        """`entry` is the component itself, or the path of its file or folder."""
        file = self.component_file(entry) if isinstance(entry, str) else None
        body = read_json(file) if file else entry
        self._check(body, _COMPONENT_FIELDS, f"component {name!r}", "variants", is_strict=self._is_strict)
        for variant, variant_body in body["variants"].items():
            self.check_variant(variant, variant_body)
        return Component(body, file)

    def _find_assets(self) -> dict[str, str]:
        assets = {}
        for uri, place in self.manifest.get(ASSETS, {}).items():
            if not (_URI.fullmatch(uri) and "/" not in uri and isinstance(place, str)):
                raise InvalidArgument(f"manifest: {ASSETS} must map sha256 URIs to paths, and one key is {uri!r}")
            assets[uri] = self._resolve_path(place, self.root)
        folder = os.path.join(self.root, ASSETS)
        for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
            if _URI.fullmatch(uri := name.replace("-", ":", 1)):
                assets.setdefault(uri, os.path.join(folder, name))
        return assets

    def component(self, name: str) -> Component:
        if name not in self.components:
            raise NotFound(f"Component model not found: {name!r} (there are: {', '.join(self.components)})")
        return self.components[name]

    def variants(self, component: str) -> dict[str, Json]:
        return self.component(component).body["variants"]

    def variant(self, component: str, name: str) -> Json:
        if name not in self.variants(component):
            raise NotFound(f"Variant {name!r} not found in component {component!r}")
        return self.variants(component)[name]

    def folder_of(self, component: str) -> str:
        file = self.component(component).file
        return os.path.dirname(file) if file else self.root

    def variant_folder(self, component: str, name: str) -> str | None:
        """Gives None if the folder doesn't exist. A variant whose files are all shared needs none."""
        reference = self.variant(component, name).get("variant_directory", name)
        folder = self.resolve(reference, self.folder_of(component)) if self.root and reference else ""
        return folder if os.path.isdir(folder) else None

    def executor_info(self, component: str, variant: str, executor: str) -> Any:
        """Gives what the variant tells one executor, such as "ort", or None."""
        info = self.variant(component, variant).get("executor_info", {}).get(executor)
        if not isinstance(info, str):
            return info
        if not (folder := self.variant_folder(component, variant)):
            raise NoSuchFile(f"variant {variant!r}: executor_info names the file {info!r}, and there is no directory")
        return read_json(self.resolve(info, folder))

    def resolve(self, reference: str, base: str | None = None, *, must_exist: bool = False) -> str:
        """Gives the path for an asset's URI, or for a path from `base`, which by default is the root."""
        if not reference.startswith("sha256:"):
            path = self._resolve_path(reference, base or self.root)
        elif not (match := _URI.fullmatch(reference)):
            raise InvalidArgument(f"{reference!r} is no valid URI of an asset")
        elif match[1] not in self.assets:
            raise NotFound(f"Asset URI not declared in this package: {match[1]!r}")
        else:
            path = os.path.join(self.assets[match[1]], _confined(match[2])) if match[2] else self.assets[match[1]]
        if must_exist and not os.path.exists(path):
            raise NoSuchFile(f"{path!r} does not exist")
        return path

    def _resolve_path(self, reference: str, base: str) -> str:
        if not reference or "\0" in reference + base:
            raise InvalidArgument("a path must not be empty, or hold a NUL")
        is_confined = self.layout == "portable" and not self._allows_external
        path = os.path.join(base, _confined(reference) if is_confined else reference)
        if not self.root:
            return path
        path = os.path.realpath(path) if self._follows_links else os.path.abspath(path)
        if is_confined and not is_within(path, self.root):
            raise InvalidArgument(f"{reference!r} escapes package_root {self.root!r}")
        return path


def _confined(path: str) -> str:
    if os.path.isabs(path) or ".." in path.split("/"):
        raise InvalidArgument(
            f"absolute paths and '..' segments are not allowed in portable layout or assets: {path!r}"
        )
    return path
