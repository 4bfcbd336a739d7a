/* The tables that OrtApi leads to, but for OrtEpApi. Include onnxruntime_c_api.h, not this file. */
#pragma once

/* From OrtApi.GetModelEditorApi. */
struct OrtModelEditorApi {
  PYORT_SINCE(22)
  ORT_API2_STATUS(CreateTensorTypeInfo, const OrtTensorTypeAndShapeInfo* tensor_info,
      PYORT_OUT OrtTypeInfo** type_info);
  ORT_API2_STATUS(CreateSparseTensorTypeInfo, const OrtTensorTypeAndShapeInfo* tensor_info,
      PYORT_OUT OrtTypeInfo** type_info);
  ORT_API2_STATUS(CreateMapTypeInfo, ONNXTensorElementDataType map_key_type, const OrtTypeInfo* map_value_type,
      PYORT_OUT OrtTypeInfo** type_info);
  ORT_API2_STATUS(CreateSequenceTypeInfo, const OrtTypeInfo* sequence_type, PYORT_OUT OrtTypeInfo** type_info);
  ORT_API2_STATUS(CreateOptionalTypeInfo, const OrtTypeInfo* contained_type, PYORT_OUT OrtTypeInfo** type_info);
  ORT_API2_STATUS(CreateValueInfo, const char* name, const OrtTypeInfo* type_info, PYORT_OUT OrtValueInfo** value_info);
  ORT_API2_STATUS(CreateNode, const char* operator_name, const char* domain_name, const char* node_name,
      PYORT_COUNT(input_names_len) const char* const* input_names, size_t input_names_len,
      PYORT_COUNT(output_names_len) const char* const* output_names, size_t output_names_len,
      PYORT_COUNT(attribs_len) OrtOpAttr** attributes, size_t attribs_len, PYORT_OUT OrtNode** node);
  ORT_API2_STATUS(CreateGraph, PYORT_OUT OrtGraph** graph);
  ORT_API2_STATUS(SetGraphInputs, OrtGraph* graph, PYORT_COUNT(inputs_len) OrtValueInfo** inputs, size_t inputs_len);
  ORT_API2_STATUS(SetGraphOutputs, OrtGraph* graph, PYORT_COUNT(outputs_len) OrtValueInfo** outputs,
      size_t outputs_len);
  ORT_API2_STATUS(AddInitializerToGraph, OrtGraph* graph, const char* name, OrtValue* tensor, bool data_is_external);
  ORT_API2_STATUS(AddNodeToGraph, OrtGraph* graph, OrtNode* node);
  ORT_API2_STATUS(CreateModel, PYORT_COUNT(opset_entries_len) const char* const* domain_names,
      PYORT_COUNT(opset_entries_len) const int* opset_versions, size_t opset_entries_len, PYORT_OUT OrtModel** model);
  ORT_API2_STATUS(AddGraphToModel, OrtModel* model, OrtGraph* graph);
  ORT_API2_STATUS(CreateSessionFromModel, const OrtEnv* env, const OrtModel* model, const OrtSessionOptions* options,
      PYORT_OUT OrtSession** out);
  ORT_API2_STATUS(CreateModelEditorSession, const OrtEnv* env, const ORTCHAR_T* model_path,
      const OrtSessionOptions* options, PYORT_OUT OrtSession** out);
  ORT_API2_STATUS(CreateModelEditorSessionFromArray, const OrtEnv* env,
      PYORT_BYTES(model_data_length) const void* model_data, size_t model_data_length, const OrtSessionOptions* options,
      PYORT_OUT OrtSession** out);
  ORT_API2_STATUS(SessionGetOpsetForDomain, const OrtSession* session, const char* domain, PYORT_OUT int* opset);
  ORT_API2_STATUS(ApplyModelToModelEditorSession, OrtSession* session, OrtModel* model);
  ORT_API2_STATUS(FinalizeModelEditorSession, OrtSession* session, const OrtSessionOptions* options,
      PYORT_OPTIONAL OrtPrepackedWeightsContainer* prepacked_weights_container);
};

/* From OrtApi.GetCompileApi. */
struct OrtCompileApi {
  PYORT_SINCE(22)
  ORT_CLASS_RELEASE(ModelCompilationOptions);
  ORT_API2_STATUS(CreateModelCompilationOptionsFromSessionOptions, const OrtEnv* env,
      const OrtSessionOptions* session_options, PYORT_OUT OrtModelCompilationOptions** out);
  ORT_API2_STATUS(ModelCompilationOptions_SetInputModelPath, OrtModelCompilationOptions* model_compile_options,
      const ORTCHAR_T* input_model_path);
  ORT_API2_STATUS(ModelCompilationOptions_SetInputModelFromBuffer, OrtModelCompilationOptions* model_compile_options,
      PYORT_BYTES(input_model_data_size) const void* input_model_data, size_t input_model_data_size);
  ORT_API2_STATUS(ModelCompilationOptions_SetOutputModelPath, OrtModelCompilationOptions* model_compile_options,
      const ORTCHAR_T* output_model_path);
  ORT_API2_STATUS(ModelCompilationOptions_SetOutputModelExternalInitializersFile,
      OrtModelCompilationOptions* model_compile_options, const ORTCHAR_T* external_initializers_file_path,
      size_t external_initializers_size_threshold);
  ORT_API2_STATUS(ModelCompilationOptions_SetOutputModelBuffer, OrtModelCompilationOptions* model_compile_options,
      OrtAllocator* allocator, PYORT_OUT void** output_model_buffer_ptr,
      PYORT_OUT size_t* output_model_buffer_size_ptr);
  ORT_API2_STATUS(ModelCompilationOptions_SetEpContextEmbedMode, OrtModelCompilationOptions* model_compile_options,
      bool embed_ep_context_in_model);
  ORT_API2_STATUS(CompileModel, const OrtEnv* env, const OrtModelCompilationOptions* model_options);

  PYORT_SINCE(23)
  ORT_API2_STATUS(ModelCompilationOptions_SetFlags, OrtModelCompilationOptions* model_compile_options, uint32_t flags);
  ORT_API2_STATUS(ModelCompilationOptions_SetEpContextBinaryInformation,
      OrtModelCompilationOptions* model_compile_options, const ORTCHAR_T* output_directory,
      const ORTCHAR_T* model_name);
  ORT_API2_STATUS(ModelCompilationOptions_SetGraphOptimizationLevel, OrtModelCompilationOptions* model_compile_options,
      GraphOptimizationLevel graph_optimization_level);
  ORT_API2_STATUS(ModelCompilationOptions_SetOutputModelWriteFunc, OrtModelCompilationOptions* model_compile_options,
      OrtWriteBufferFunc write_func, PYORT_OPTIONAL void* state);
  ORT_API2_STATUS(ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc,
      OrtModelCompilationOptions* model_compile_options, OrtGetInitializerLocationFunc get_initializer_location_func,
      PYORT_OPTIONAL void* state);

  PYORT_SINCE(25)
  ORT_API2_STATUS(ModelCompilationOptions_SetInputModel, OrtModelCompilationOptions* model_compile_options,
      const OrtModel* model);

  PYORT_SINCE(29)
  ORT_API2_STATUS(ModelCompilationOptions_SetWeightlessEnabled, OrtModelCompilationOptions* model_compile_options,
      bool use_weightless);

  PYORT_SINCE(31)
  ORT_API2_STATUS(ModelCompilationOptions_SetEpContextDataWriteFunc, OrtModelCompilationOptions* model_compile_options,
      PYORT_OPTIONAL OrtWriteNamedBufferFunc write_func, PYORT_OPTIONAL void* state);
  ORT_API2_STATUS(ModelCompilationOptions_SetOutputModelExternalInitializersBuffer,
      OrtModelCompilationOptions* model_compile_options, const ORTCHAR_T* logical_file_name,
      size_t external_initializers_size_threshold, OrtAllocator* allocator,
      PYORT_OUT PYORT_MAY_GIVE_NULL void** output_buffer_ptr, PYORT_OUT size_t* output_buffer_size_ptr);
  ORT_API2_STATUS(ModelCompilationOptions_SetOutputModelExternalInitializersAlignment,
      OrtModelCompilationOptions* model_compile_options, size_t alignment, size_t minimum_size);

  PYORT_SINCE(32)
  ORT_API2_STATUS(ModelCompilationOptions_SetWeightlessMode, OrtModelCompilationOptions* model_compile_options,
      OrtWeightlessSupport mode);
};

/* From OrtApi.GetInteropApi. */
struct OrtInteropApi {
  PYORT_SINCE(24)
  ORT_API2_STATUS(CreateExternalResourceImporterForDevice, const OrtEpDevice* ep_device,
      PYORT_OUT PYORT_MAY_GIVE_NULL OrtExternalResourceImporter** out_importer);
  ORT_CLASS_RELEASE(ExternalResourceImporter);
  ORT_API2_STATUS(CanImportMemory, const OrtExternalResourceImporter* importer, OrtExternalMemoryHandleType handle_type,
      PYORT_OUT bool* out_supported);
  ORT_API2_STATUS(ImportMemory, OrtExternalResourceImporter* importer, const OrtExternalMemoryDescriptor* desc,
      PYORT_OUT OrtExternalMemoryHandle** out_handle);
  ORT_CLASS_RELEASE(ExternalMemoryHandle);
  ORT_API2_STATUS(CreateTensorFromMemory, OrtExternalResourceImporter* importer,
      const OrtExternalMemoryHandle* mem_handle, const OrtExternalTensorDescriptor* tensor_desc,
      PYORT_OUT OrtValue** out_tensor);
  ORT_API2_STATUS(CanImportSemaphore, const OrtExternalResourceImporter* importer, OrtExternalSemaphoreType type,
      PYORT_OUT bool* out_supported);
  ORT_API2_STATUS(ImportSemaphore, OrtExternalResourceImporter* importer, const OrtExternalSemaphoreDescriptor* desc,
      PYORT_OUT OrtExternalSemaphoreHandle** out_handle);
  ORT_CLASS_RELEASE(ExternalSemaphoreHandle);
  ORT_API2_STATUS(WaitSemaphore, OrtExternalResourceImporter* importer, OrtExternalSemaphoreHandle* semaphore_handle,
      OrtSyncStream* stream, uint64_t value);
  ORT_API2_STATUS(SignalSemaphore, OrtExternalResourceImporter* importer, OrtExternalSemaphoreHandle* semaphore_handle,
      OrtSyncStream* stream, uint64_t value);

  PYORT_SINCE(25)
  ORT_API2_STATUS(InitGraphicsInteropForEpDevice, const OrtEpDevice* ep_device, const OrtGraphicsInteropConfig* config);
  ORT_API2_STATUS(DeinitGraphicsInteropForEpDevice, const OrtEpDevice* ep_device);
};

/* From OrtApi.GetModelPackageApi. */
struct OrtModelPackageApi {
  PYORT_SINCE(31)
  ORT_API2_STATUS(CreateModelPackageOptionsFromSessionOptions, const OrtEnv* env,
      const OrtSessionOptions* session_options, PYORT_OUT OrtModelPackageOptions** out);
  ORT_CLASS_RELEASE(ModelPackageOptions);
  ORT_API2_STATUS(CreateModelPackageContext, const ORTCHAR_T* package_root, PYORT_OUT OrtModelPackageContext** out);
  ORT_CLASS_RELEASE(ModelPackageContext);
  ORT_API2_STATUS(ModelPackage_GetSchemaVersion, const OrtModelPackageContext* ctx, PYORT_OUT int64_t* out_version);
  ORT_API2_STATUS(ModelPackage_GetComponentCount, const OrtModelPackageContext* ctx, PYORT_OUT size_t* out_count);
  ORT_API2_STATUS(ModelPackage_GetComponentNames, const OrtModelPackageContext* ctx,
      PYORT_OUT PYORT_MAY_GIVE_NULL PYORT_COUNT(*out_count) const char* const** out_names, PYORT_OUT size_t* out_count);
  ORT_API2_STATUS(ModelPackage_GetVariantCount, const OrtModelPackageContext* ctx, const char* component_name,
      PYORT_OUT size_t* out_count);
  ORT_API2_STATUS(ModelPackage_GetVariantNames, const OrtModelPackageContext* ctx, const char* component_name,
      PYORT_OUT PYORT_MAY_GIVE_NULL PYORT_COUNT(*out_count) const char* const** out_variant_names,
      PYORT_OUT size_t* out_count);
  ORT_API2_STATUS(ModelPackage_GetVariantEpName, const OrtModelPackageContext* ctx, const char* component_name,
      const char* variant_name, PYORT_OUT PYORT_MAY_GIVE_NULL const char** out_ep);
  ORT_API2_STATUS(ModelPackage_ResolveStringRef, const OrtModelPackageContext* ctx, PYORT_OPTIONAL const char* base_dir,
      const char* input, int must_exist, PYORT_OUT const char** out_path);
  ORT_API2_STATUS(SelectComponent, const OrtModelPackageContext* context, const char* component_name,
      const OrtModelPackageOptions* options, PYORT_OUT OrtModelPackageComponentContext** out);
  ORT_CLASS_RELEASE(ModelPackageComponentContext);
  ORT_API2_STATUS(ModelPackageComponent_GetSelectedVariantName, const OrtModelPackageComponentContext* ctx,
      PYORT_OUT const char** out_name);
  ORT_API2_STATUS(ModelPackageComponent_GetSelectedVariantFolderPath, const OrtModelPackageComponentContext* ctx,
      PYORT_OUT const ORTCHAR_T** folder_path);
  ORT_API2_STATUS(CreateSession, const OrtEnv* env, OrtModelPackageComponentContext* context,
      PYORT_OPTIONAL const OrtSessionOptions* session_options, PYORT_OUT OrtSession** session);
};
