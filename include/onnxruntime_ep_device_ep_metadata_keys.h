/* Keys in the metadata of providers, devices and compiled models. The comment above a key gives its values. */
#pragma once

/* text */
static const char* const kOrtEpDevice_EpMetadataKey_Version = "version";

/* a.b.c.d */
static const char* const kOrtEpDevice_EpMetadataKey_OSDriverVersion = "os_driver_version";

/* path */
static const char* const kOrtEpDevice_EpMetadataKey_LibraryPath = "library_path";

/* BNSH or BNHS */
static const char* const kOrtEpDevice_EpMetadataKey_GqaPreferredValueLayout = "gqa_preferred_value_layout";

/* none, external_only or all */
static const char* const kOrtEpDevice_EpMetadataKey_WeightlessSupport = "weightless_support";

/* none, external_only, all or all_or_external_only */
static const char* const kOrtEpDevice_EpMetadataKey_WeightlessSupportedModes = "weightless_supported_modes";

/* 0 or 1 */
static const char* const kOrtHardwareDevice_MetadataKey_IsVirtual = "is_virtual";

/* prefix; EP name follows */
static const char* const kOrtModelMetadata_EpCompatibilityInfoPrefix = "ep_compatibility_info.";

/* 1 or 2 */
static const char* const kOrtModelMetadata_WeightlessMode = "weightless_mode";

/* source_model;external_weights;ep_context_binary (any subset) */
static const char* const kOrtModelMetadata_ExternalDependencies = "external_dependencies";
