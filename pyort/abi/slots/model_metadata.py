"""These slots read a model's metadata. Every text is a copy from the caller's allocator."""

from __future__ import annotations

from pyort.abi.allocators import allocated_text, allocated_texts
from pyort.abi.slots import Address, OrtApi, Owned, slot
from pyort.graph.ir import Metadata
from pyort.memory.allocators import Allocator
from pyort.runtime.session import Session


@slot(OrtApi)
def SessionGetModelMetadata(session: Session) -> Owned[Metadata]:
    return session.metadata


@slot(OrtApi)
def ModelMetadataGetProducerName(metadata: Metadata, allocator: Allocator) -> Address:
    return allocated_text(allocator, metadata.producer_name)


@slot(OrtApi)
def ModelMetadataGetGraphName(metadata: Metadata, allocator: Allocator) -> Address:
    return allocated_text(allocator, metadata.graph_name)


@slot(OrtApi)
def ModelMetadataGetGraphDescription(metadata: Metadata, allocator: Allocator) -> Address:
    return allocated_text(allocator, metadata.graph_description)


@slot(OrtApi)
def ModelMetadataGetDomain(metadata: Metadata, allocator: Allocator) -> Address:
    return allocated_text(allocator, metadata.domain)


@slot(OrtApi)
def ModelMetadataGetDescription(metadata: Metadata, allocator: Allocator) -> Address:
    return allocated_text(allocator, metadata.description)


@slot(OrtApi)
def ModelMetadataGetVersion(metadata: Metadata) -> int:
    return metadata.version


@slot(OrtApi)
def ModelMetadataLookupCustomMetadataMap(metadata: Metadata, allocator: Allocator, key: str) -> Address:
    return allocated_text(allocator, metadata.custom[key]) if key in metadata.custom else 0


@slot(OrtApi)
def ModelMetadataGetCustomMetadataMapKeys(metadata: Metadata, allocator: Allocator) -> tuple[Address, int]:
    return allocated_texts(allocator, list(metadata.custom)), len(metadata.custom)
