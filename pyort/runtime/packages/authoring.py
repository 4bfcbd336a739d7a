"""Changes a package in memory, and writes it."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyort.base.errors import Fail, InvalidArgument, NoSuchFile
from pyort.base.files import replacing
from pyort.runtime.packages.manifest import ASSETS, MANIFEST, Component, Json, Package, asset_folder, is_within


def directory_hash(folder: str) -> str:
    """Gives the URI of an asset, which follows from the names and the contents of its files."""
    if not os.path.isdir(folder):
        raise NoSuchFile(f"{folder!r} is not a directory")
    digests = {}
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders + files):
            if os.path.islink(path):
                raise InvalidArgument(f"an asset can't hold a symlink, and {path!r} is one")
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    digests[os.fsencode(os.path.relpath(path, folder))] = hashlib.file_digest(
                        file, "sha256"
                    ).hexdigest()
    listing = b"".join(b"%s  %s\n" % (digests[name].encode(), name) for name in sorted(digests))
    return f"sha256:{hashlib.sha256(listing).hexdigest()}"


@contextmanager
def _appearing_whole(folder: str) -> Iterator[str]:
    """Gives a folder to fill, which then takes the place of `folder`. That must be absent or empty."""
    os.makedirs(parent := os.path.dirname(folder), exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".tmp.", dir=parent) as scratch:
        os.mkdir(draft := os.path.join(scratch, "draft"))
        yield draft
        os.rename(draft, folder)


def _write_json(path: str, content: Json) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with replacing(path) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


class EditablePackage(Package):
    """Nothing on the disk changes before `commit` or `prune`."""

    def __init__(self, **settings: bool) -> None:
        super().__init__(**settings)
        self._incoming: set[str] = set()  # These assets are copied in at the next commit.
        self._removed_assets: set[str] = set()
        self._once_used: set[str] = set()  # `prune` removes those of these folders that nothing uses any more.

    def _folders_in_use(self) -> set[str]:
        variants = {self.variant_folder(name, variant) for name in self.components for variant in self.variants(name)}
        return {*filter(None, variants), *map(self.folder_of, self.components)} - {self.root}

    def set_component(self, name: str, entry: Json | str) -> None:
        """`entry` is the component itself, or the path of its file or folder, which need not exist yet."""
        if isinstance(entry, str) and not self.root:
            raise Fail("a component with a file of its own requires a package_root: open or commit the package first")
        file = self.component_file(entry) if isinstance(entry, str) else None
        is_new = file is not None and not os.path.exists(file)
        component = Component({"variants": {}}, file) if is_new else self.read_component(name, entry)
        self._once_used |= self._folders_in_use()
        self.components[name], self.manifest["components"][name] = component, entry

    def remove_component(self, name: str) -> None:
        self._once_used |= self._folders_in_use()
        self.components.pop(name, None)
        self.manifest["components"].pop(name, None)

    def set_variant(self, component: str, name: str, body: Any) -> None:
        variants = self.variants(component)
        self.check_variant(name, body)
        self.resolve(body.get("variant_directory", name), self.folder_of(component))
        self._once_used |= self._folders_in_use()
        variants[name] = body

    def remove_variant(self, component: str, name: str) -> None:
        self._once_used |= self._folders_in_use()
        self.variants(component).pop(name, None)

    def add_asset(self, folder: str, expected_uri: str | None, *, copies: bool) -> str:
        uri = directory_hash(folder)
        if expected_uri not in (None, uri):
            raise Fail(f"hash mismatch: {folder!r} has the URI {uri}, and {expected_uri} was expected")
        if not copies and self.layout == "portable":
            raise Fail("an asset must be copied into a package of the portable layout")
        self.remove_asset(uri)
        self._removed_assets.discard(uri)
        self.assets[uri] = os.path.abspath(folder)
        if copies:
            self._incoming.add(uri)
        else:
            self.manifest.setdefault(ASSETS, {})[uri] = self.assets[uri]
        return uri

    def remove_asset(self, uri: str) -> None:
        self.manifest.get(ASSETS, {}).pop(uri, None)
        self._incoming.discard(uri)
        if self.assets.pop(uri, None):
            self._removed_assets.add(uri)

    def commit(self, destination: str | None, *, is_dense: bool) -> None:
        """Writes in place, or a whole copy, which becomes the root. A dense package has its components inline."""
        manifest = self._dense_manifest() if is_dense else self.manifest
        if destination is None:
            if not self.root:
                raise Fail("the package has no package_root yet, so commit needs a destination")
            self._write(self.root, manifest, self._incoming)
            for folder in (asset_folder(self.root, uri) for uri in self._removed_assets):
                if os.path.isdir(folder):
                    shutil.rmtree(folder)
        else:
            if os.path.lexists(destination := os.path.realpath(destination)) and os.listdir(destination):
                raise Fail(f"the destination {destination!r} is not empty")
            with _appearing_whole(destination) as draft:
                self._copy_folders(draft)
                self._write(draft, manifest, self.assets.keys() - manifest.get(ASSETS, {}).keys())
            self._once_used.clear()
        self._incoming, self._removed_assets = set(), set()
        self.load(destination or self.root)

    def _dense_manifest(self) -> Json:
        components = {}
        for name, component in self.components.items():
            variants = {}
            for variant, body in self.variants(name).items():
                if any(isinstance(info, str) for info in body.get("executor_info", {}).values()):
                    raise Fail(f"variant {variant!r} has external executor_info; make it inline for a dense commit")
                folder = component.file and self.variant_folder(name, variant)
                # An inline component's folders are found from the root.
                variants[variant] = body | ({"variant_directory": self._moved(folder, "")} if folder else {})
            components[name] = component.body | {"variants": variants}
        return self.manifest | {"components": components}

    def _moved(self, path: str, root: str) -> str:
        """Gives the path's counterpart under another root. What lies outside the package stays there."""
        return os.path.join(root, os.path.relpath(path, self.root)) if is_within(path, self.root) else path

    def _copy_folders(self, draft: str) -> None:
        """Copies the variants, and the assets for which the manifest names a place inside the package."""
        folders = [self.variant_folder(name, variant) for name in self.components for variant in self.variants(name)]
        folders += [self.assets[uri] for uri in self.manifest.get(ASSETS, ())]
        scratch = shutil.ignore_patterns(os.path.basename(os.path.dirname(draft)))
        for folder in filter(None, folders if self.root else ()):
            if is_within(folder, self.root):
                shutil.copytree(folder, self._moved(folder, draft), ignore=scratch, dirs_exist_ok=True)

    def _write(self, root: str, manifest: Json, assets: set[str]) -> None:
        """Writes the manifest last, so that it never names what is not there."""
        for name in self.components:
            for variant, body in self.variants(name).items():
                if "variant_directory" in body and not self.root:
                    os.makedirs(os.path.join(root, self.resolve(body["variant_directory"])), exist_ok=True)
                elif "variant_directory" in body:
                    self.resolve(body["variant_directory"], self.folder_of(name), must_exist=True)
                for executor in body.get("executor_info", ()):
                    self.executor_info(name, variant, executor)
        for uri in assets:
            if not os.path.isdir(target := asset_folder(root, uri)):
                with _appearing_whole(target) as draft:
                    shutil.copytree(self.assets[uri], draft, symlinks=True, dirs_exist_ok=True)
                    if directory_hash(draft) != uri:
                        raise Fail(f"hash mismatch: {self.assets[uri]!r} has changed since it was added")
        for name, (body, file) in self.components.items():
            if file and isinstance(manifest["components"][name], str):
                _write_json(self._moved(file, root), body)
        _write_json(os.path.join(root, MANIFEST), manifest)

    def prune(self) -> None:
        """Deletes the folders of the variants and components that were removed. Shared assets always stay."""
        needed = self._folders_in_use() | set(self.assets.values())
        variants = {self.variant_folder(name, variant) for name in self.components for variant in self.variants(name)}
        for folder in sorted(self._once_used):
            holds_needed = any(is_within(other, folder) for other in needed)
            is_held = any(is_within(folder, other) for other in (*variants, os.path.join(self.root, ASSETS)) if other)
            if is_within(folder, self.root) and os.path.isdir(folder) and not holds_needed and not is_held:
                shutil.rmtree(folder)
        self._once_used.clear()
