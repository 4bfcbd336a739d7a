// Opens a model package, and chooses among its variants. Include onnxruntime_cxx_api.h, not this file.
#pragma once

#include "sessions.h"

namespace Ort {

struct ModelPackageOptions : detail::Base<OrtModelPackageOptions> {
  PYORT_OWNER;
  PYORT_CONSTRUCTOR(CreateModelPackageOptionsFromSessionOptions);
};

struct ModelPackageComponentContext : detail::Base<OrtModelPackageComponentContext> {
  PYORT_OWNER;
  PYORT_SLOT(std::string, GetSelectedVariantName, ModelPackageComponent_GetSelectedVariantName);
  PYORT_SLOT(std::string, GetSelectedVariantFolderPath, ModelPackageComponent_GetSelectedVariantFolderPath);

  Session CreateSession(const Env& env, const OrtSessionOptions* options = nullptr) {
    OrtSession* session = nullptr;
    ThrowOnError(GetModelPackageApi().CreateSession(env, p_, options, &session));
    return Session(session);
  }
};

struct ModelPackageContext : detail::Base<OrtModelPackageContext> {
  PYORT_OWNER;
  explicit ModelPackageContext(const ORTCHAR_T* root) {
    ThrowOnError(GetModelPackageApi().CreateModelPackageContext(root, &p_));
  }

  PYORT_SLOT(int64_t, GetSchemaVersion, ModelPackage_GetSchemaVersion);
  PYORT_SLOT(size_t, GetComponentCount, ModelPackage_GetComponentCount);
  PYORT_SLOT(std::vector<std::string>, GetComponentNames, ModelPackage_GetComponentNames);
  PYORT_SLOT(size_t, GetVariantCount, ModelPackage_GetVariantCount);
  PYORT_SLOT(std::vector<std::string>, GetVariantNames, ModelPackage_GetVariantNames);
  PYORT_SLOT(const char*, GetVariantEpName, ModelPackage_GetVariantEpName);
  PYORT_SLOT(ModelPackageComponentContext, SelectComponent);
};

}  // namespace Ort
