"""Model packages: `ModelPackageContext` loads from one, and `ModelPackage` writes one."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from pyort.api.enums import ModelPackageWriteMode
from pyort.api.errors import runtime_errors, session_errors
from pyort.api.options import SessionOptions
from pyort.api.session import InferenceSession
from pyort.base.errors import InvalidArgument, NoSuchFile, NotFound, OrtError
from pyort.runtime.packages.authoring import EditablePackage, directory_hash
from pyort.runtime.packages.manifest import LAYOUTS, Json, parse_json
from pyort.runtime.packages.selection import Intent, PackageContext, Selection

Path = str | os.PathLike[Any]
_EXCEPTIONS: dict[type, type] = {
    InvalidArgument: ValueError,
    NoSuchFile: FileNotFoundError,
    NotFound: FileNotFoundError,
}


class ModelPackageOptions:
    """Remembers the first provider of the session options. Variants are chosen for it."""

    def __init__(self, sess_options: SessionOptions) -> None:
        with runtime_errors():
            self._intent = Intent.of(sess_options._options)


class ModelPackageComponentContext:
    """The variant that was chosen for a component. Get one from `ModelPackageContext.select_component`."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection

    def get_selected_variant_name(self) -> str:
        return self._selection.variant.name

    def get_selected_variant_folder_path(self) -> str:
        return self._selection.variant.folder

    @session_errors()
    def create_session(self, sess_options: SessionOptions | None = None) -> InferenceSession:
        """Loads the variant with the package's options, or with these in their place."""
        return InferenceSession._wrap(self._selection.create_session(sess_options._options if sess_options else None))


class ModelPackageContext:
    """A package that is open for loading."""

    def __init__(self, package_root: Path) -> None:
        with runtime_errors():
            self._context = PackageContext(os.fsdecode(package_root))
        self._package = self._context.package

    def get_schema_version(self) -> int:
        return self._package.version[0]

    def get_component_count(self) -> int:
        return len(self._package.components)

    def get_component_names(self) -> list[str]:
        return list(self._package.components)

    def get_variant_count(self, component_name: str) -> int:
        return len(self.get_variant_names(component_name))

    @runtime_errors()
    def get_variant_names(self, component_name: str) -> list[str]:
        return list(self._package.variants(component_name))

    @runtime_errors()
    def get_variant_ep_name(self, component_name: str, variant_name: str) -> str | None:
        return self._package.variant(component_name, variant_name).get("ep")

    @runtime_errors()
    def resolve_string_ref(self, string_ref: str, base_dir: Path | None = None, must_exist: bool = False) -> str:
        return self._package.resolve(string_ref, os.fsdecode(base_dir or ""), must_exist=must_exist)

    @runtime_errors()
    def select_component(self, component_name: str, options: ModelPackageOptions) -> ModelPackageComponentContext:
        return ModelPackageComponentContext(self._context.select(component_name, options._intent))


@contextmanager
def _builtin_errors() -> Iterator[None]:
    try:
        yield
    except OrtError as error:
        raise _EXCEPTIONS.get(type(error), RuntimeError)(str(error)) from None


def _text(content: Any) -> str:
    return json.dumps(content, separators=(",", ":"), ensure_ascii=False)


def _object(text: str, what: str) -> Json:
    if not isinstance(content := parse_json(text, what), dict):
        raise ValueError(f"{what}: it must be a JSON object")
    return content


def _metadata_of(body: Json) -> dict[str, str | None]:
    return {"additional_metadata_json": _text(body["additional_metadata"]) if "additional_metadata" in body else None}


class ModelPackage:
    """A package to change, at first an empty one. JSON comes and goes as text, and only `commit` writes."""

    def __init__(self) -> None:
        self._open: EditablePackage | None = EditablePackage()

    @staticmethod
    @_builtin_errors()
    def open(
        package_root: Path,
        allow_external_paths: bool = False,
        follow_symlinks: bool = True,
        strict_unknown_fields: bool = True,
    ) -> ModelPackage:
        wrapper = ModelPackage()
        settings = {"allows_external": allow_external_paths, "follows_links": follow_symlinks}
        wrapper._open = EditablePackage(**settings, is_strict=strict_unknown_fields)
        wrapper._open.load(os.fsdecode(package_root))
        return wrapper

    @property
    def _package(self) -> EditablePackage:
        if self._open is None:
            raise ValueError("Model package is closed.")
        return self._open

    def close(self) -> None:
        self._open = None

    def __enter__(self) -> Self:
        self._package  # noqa: B018
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def set_metadata(self, name: str | None = None, version: str | None = None, description: str | None = None) -> None:
        """None leaves a field as it is, and an empty text removes it."""
        manifest = self._package.manifest
        for key, value in {"package_name": name, "package_version": version, "description": description}.items():
            if value:
                manifest[key] = str(value)
            elif value is not None:
                manifest.pop(key, None)

    def set_layout(self, layout: str) -> None:
        if layout not in LAYOUTS:
            raise ValueError(f"layout must be 'portable' or 'installed', not {layout!r}")
        self._package.manifest["layout"] = layout

    @_builtin_errors()
    def set_component_inline(self, name: str, component_json: str) -> None:
        self._package.set_component(name, _object(component_json, f"component {name!r}"))

    @_builtin_errors()
    def set_component_external(self, name: str, path: Path) -> None:
        self._package.set_component(name, os.fsdecode(path))

    @_builtin_errors()
    def remove_component(self, name: str) -> None:
        self._package.remove_component(name)

    @_builtin_errors()
    def set_variant(self, component_name: str, variant_name: str, variant_json: str) -> None:
        self._package.set_variant(component_name, variant_name, parse_json(variant_json, f"variant {variant_name!r}"))

    @_builtin_errors()
    def remove_variant(self, component_name: str, variant_name: str) -> None:
        self._package.remove_variant(component_name, variant_name)

    @_builtin_errors()
    def set_variant_executor_info_inline(
        self, component_name: str, variant_name: str, namespace_key: str, info_json: str
    ) -> None:
        info = _object(info_json, "executor_info")
        self._package.variant(component_name, variant_name).setdefault("executor_info", {})[namespace_key] = info

    @_builtin_errors()
    def set_variant_executor_info_external(
        self, component_name: str, variant_name: str, namespace_key: str, path: Path
    ) -> None:
        infos = self._package.variant(component_name, variant_name).setdefault("executor_info", {})
        infos[namespace_key] = os.fsdecode(path)

    @_builtin_errors()
    def remove_variant_executor_info(self, component_name: str, variant_name: str, namespace_key: str) -> None:
        self._package.variant(component_name, variant_name).get("executor_info", {}).pop(namespace_key, None)

    @_builtin_errors()
    def set_additional_metadata_json(
        self, scope: str, component_name: str | None = None, variant_name: str | None = None, json: str | None = None
    ) -> None:
        """Without `json`, removes the metadata of the manifest, the component or the variant."""
        match scope, component_name, variant_name:
            case "manifest", _, _:
                body = self._package.manifest
            case "component", str(component), _:
                body = self._package.component(component).body
            case "variant", str(component), str(variant):
                body = self._package.variant(component, variant)
            case _:
                raise ValueError("scope must be 'manifest', 'component', or 'variant', with the names that it needs")
        if json is None:
            body.pop("additional_metadata", None)
        else:
            body["additional_metadata"] = parse_json(json, "additional_metadata")

    @_builtin_errors()
    def add_shared_asset(self, source_dir: Path, expected_uri: str | None = None, copy_in: bool = True) -> str:
        """Returns the asset's URI. The folder must stay as it is until `commit` has copied it."""
        return self._package.add_asset(os.fsdecode(source_dir), expected_uri, copies=copy_in)

    def remove_shared_asset(self, uri: str) -> None:
        self._package.remove_asset(uri)

    @_builtin_errors()
    def get_info(self) -> dict[str, Any]:
        package = self._package
        components = [
            {"name": name, **_metadata_of(body), "variants": [self._variant_info(name, x) for x in body["variants"]]}
            for name, (body, _) in package.components.items()
        ]
        return {
            **dict(zip(("schema_version_major", "schema_version_minor"), package.version)),
            **{key: package.manifest.get(key) for key in ("package_name", "package_version", "description")},
            "layout": package.layout,
            **_metadata_of(package.manifest),
            "components": components,
            "shared_assets": [{"uri": uri, "resolved_path": path} for uri, path in package.assets.items()],
        }

    def _variant_info(self, component: str, name: str) -> dict[str, Any]:
        package, body = self._package, self._package.variant(component, name)

        def info_text(executor: str) -> str:
            try:
                return _text(package.executor_info(component, name, executor))
            except NoSuchFile:  # It may be written before the commit.
                return ""

        return {
            "name": name,
            "variant_directory": package.variant_folder(component, name),
            **{key: body.get(key) for key in ("ep", "device", "compatibility_string")},
            **_metadata_of(body),
            "executor_info": {executor: info_text(executor) for executor in body.get("executor_info", ())},
        }

    @_builtin_errors()
    def get_component_json(self, component_name: str) -> str:
        return _text(self._package.component(component_name).body)

    @_builtin_errors()
    def get_variant_json(self, component_name: str, variant_name: str) -> str:
        return _text(self._package.variant(component_name, variant_name))

    @_builtin_errors()
    def resolve_asset_uri(self, uri: str) -> str:
        if uri not in self._package.assets:
            raise NotFound(f"Asset URI not declared in this package: {uri!r}")
        return self._package.assets[uri]

    @_builtin_errors()
    def resolve_string_ref(self, string_ref: str, base_dir: Path | None = None, must_exist: bool = False) -> str:
        return self._package.resolve(string_ref, os.fsdecode(base_dir or ""), must_exist=must_exist)

    @staticmethod
    @_builtin_errors()
    def compute_directory_hash(source_dir: Path) -> str:
        return directory_hash(os.fsdecode(source_dir))

    @_builtin_errors()
    def commit(
        self, dest_root: Path | None = None, mode: ModelPackageWriteMode = ModelPackageWriteMode.PRESERVE
    ) -> None:
        """Writes in place, or to a folder that is empty or absent."""
        destination = None if dest_root is None else os.fsdecode(dest_root)
        self._package.commit(destination, is_dense=ModelPackageWriteMode(mode) == ModelPackageWriteMode.DENSE)

    @_builtin_errors()
    def prune(self) -> None:
        self._package.prune()
