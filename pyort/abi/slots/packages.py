"""`OrtModelPackageApi` opens a model package, chooses a variant for a provider, and loads it."""

from __future__ import annotations

from pyort.abi.slots import Borrowed, OrtModelPackageApi, Owned, slot
from pyort.runtime.environment import Environment
from pyort.runtime.options import SessionOptions
from pyort.runtime.packages.selection import Intent, PackageContext, Selection
from pyort.runtime.session import Session


@slot(OrtModelPackageApi)
def CreateModelPackageOptionsFromSessionOptions(env: Environment, options: SessionOptions) -> Owned[Intent]:
    return Intent.of(options)


@slot(OrtModelPackageApi)
def CreateModelPackageContext(root: str) -> Owned[PackageContext]:
    return PackageContext(root)


@slot(OrtModelPackageApi)
def ModelPackage_GetSchemaVersion(context: PackageContext) -> int:
    return context.package.version[0]


@slot(OrtModelPackageApi)
def ModelPackage_GetComponentCount(context: PackageContext) -> int:
    return len(context.package.components)


@slot(OrtModelPackageApi)
def ModelPackage_GetComponentNames(context: PackageContext) -> tuple[Borrowed[tuple[str, ...]], int]:
    return tuple(context.package.components), len(context.package.components)


@slot(OrtModelPackageApi)
def ModelPackage_GetVariantCount(context: PackageContext, component: str) -> int:
    return len(context.package.variants(component))


@slot(OrtModelPackageApi)
def ModelPackage_GetVariantNames(context: PackageContext, component: str) -> tuple[Borrowed[tuple[str, ...]], int]:
    names = tuple(context.package.variants(component))
    return names, len(names)


@slot(OrtModelPackageApi)
def ModelPackage_GetVariantEpName(context: PackageContext, component: str, variant: str) -> Borrowed[str | None]:
    return context.package.variant(component, variant).get("ep")


@slot(OrtModelPackageApi)
def ModelPackage_ResolveStringRef(
    context: PackageContext, base: str | None, reference: str, must_exist: int
) -> Borrowed[str]:
    return context.package.resolve(reference, base, must_exist=bool(must_exist))


@slot(OrtModelPackageApi)
def SelectComponent(context: PackageContext, component: str, intent: Intent) -> Owned[Selection]:
    return context.select(component, intent)


@slot(OrtModelPackageApi)
def ModelPackageComponent_GetSelectedVariantName(selection: Selection) -> Borrowed[str]:
    return selection.variant.name


@slot(OrtModelPackageApi)
def ModelPackageComponent_GetSelectedVariantFolderPath(selection: Selection) -> Borrowed[str]:
    return selection.variant.folder


@slot(OrtModelPackageApi)
def CreateSession(env: Environment, selection: Selection, options: SessionOptions | None) -> Owned[Session]:
    return selection.create_session(options)
