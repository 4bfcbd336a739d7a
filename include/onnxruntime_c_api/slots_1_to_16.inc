/* The members of OrtApi from API versions 1 to 16, in order. Include onnxruntime_c_api.h, not this file. */

  PYORT_SINCE(1)
  /* Copies `msg`. */
  ORT_API2_STATUS(CreateStatus, OrtErrorCode code, PYORT_OPTIONAL const char* msg);
  ORT_API_T(OrtErrorCode, GetErrorCode, const OrtStatus* status);
  /* The text ends with the status. */
  ORT_API_T(const char*, GetErrorMessage, const OrtStatus* status);
  /* A process has one environment. Each call gives a reference to it, to be released. */
  ORT_API2_STATUS(CreateEnv, OrtLoggingLevel log_severity_level, const char* logid, PYORT_OUT OrtEnv** out);
  ORT_API2_STATUS(CreateEnvWithCustomLogger, OrtLoggingFunction logging_function, PYORT_OPTIONAL void* logger_param,
      OrtLoggingLevel log_severity_level, const char* logid, PYORT_OUT OrtEnv** out);
  ORT_API2_STATUS(EnableTelemetryEvents, const OrtEnv* env);
  ORT_API2_STATUS(DisableTelemetryEvents, const OrtEnv* env);
  ORT_API2_STATUS(CreateSession, const OrtEnv* env, const ORTCHAR_T* model_path,
      PYORT_OPTIONAL const OrtSessionOptions* options, PYORT_OUT OrtSession** out);
  /* `model_data` may be freed when the call returns. */
  ORT_API2_STATUS(CreateSessionFromArray, const OrtEnv* env, PYORT_BYTES(model_data_length) const void* model_data,
      size_t model_data_length, PYORT_OPTIONAL const OrtSessionOptions* options, PYORT_OUT OrtSession** out);
  /* A NULL entry of `outputs` receives a value that the caller releases. Any other entry is filled in place. */
  ORT_API2_STATUS(Run, OrtSession* session, PYORT_OPTIONAL const OrtRunOptions* run_options,
      PYORT_COUNT(input_len) const char* const* input_names, PYORT_COUNT(input_len) const OrtValue* const* inputs,
      size_t input_len, PYORT_COUNT(output_names_len) const char* const* output_names, size_t output_names_len,
      PYORT_INOUT PYORT_COUNT(output_names_len) OrtValue** outputs);
  ORT_API2_STATUS(CreateSessionOptions, PYORT_OUT OrtSessionOptions** options);
  ORT_API2_STATUS(SetOptimizedModelFilePath, OrtSessionOptions* options, const ORTCHAR_T* optimized_model_filepath);
  ORT_API2_STATUS(CloneSessionOptions, const OrtSessionOptions* in_options, PYORT_OUT OrtSessionOptions** out_options);
  ORT_API2_STATUS(SetSessionExecutionMode, OrtSessionOptions* options, ExecutionMode execution_mode);
  ORT_API2_STATUS(EnableProfiling, OrtSessionOptions* options, const ORTCHAR_T* profile_file_prefix);
  ORT_API2_STATUS(DisableProfiling, OrtSessionOptions* options);
  ORT_API2_STATUS(EnableMemPattern, OrtSessionOptions* options);
  ORT_API2_STATUS(DisableMemPattern, OrtSessionOptions* options);
  ORT_API2_STATUS(EnableCpuMemArena, OrtSessionOptions* options);
  ORT_API2_STATUS(DisableCpuMemArena, OrtSessionOptions* options);
  ORT_API2_STATUS(SetSessionLogId, OrtSessionOptions* options, PYORT_OPTIONAL const char* logid);
  ORT_API2_STATUS(SetSessionLogVerbosityLevel, OrtSessionOptions* options, int session_log_verbosity_level);
  ORT_API2_STATUS(SetSessionLogSeverityLevel, OrtSessionOptions* options, int session_log_severity_level);
  ORT_API2_STATUS(SetSessionGraphOptimizationLevel, OrtSessionOptions* options,
      GraphOptimizationLevel graph_optimization_level);
  ORT_API2_STATUS(SetIntraOpNumThreads, OrtSessionOptions* options, int intra_op_num_threads);
  ORT_API2_STATUS(SetInterOpNumThreads, OrtSessionOptions* options, int inter_op_num_threads);
  ORT_API2_STATUS(CreateCustomOpDomain, const char* domain, PYORT_OUT OrtCustomOpDomain** out);
  ORT_API2_STATUS(CustomOpDomain_Add, OrtCustomOpDomain* custom_op_domain, const OrtCustomOp* op);
  /* The domain must outlive the sessions that use it. */
  ORT_API2_STATUS(AddCustomOpDomain, OrtSessionOptions* options, OrtCustomOpDomain* custom_op_domain);
  ORT_API2_STATUS(RegisterCustomOpsLibrary, OrtSessionOptions* options, const char* library_path,
      PYORT_OUT void** library_handle);
  ORT_API2_STATUS(SessionGetInputCount, const OrtSession* session, PYORT_OUT size_t* out);
  ORT_API2_STATUS(SessionGetOutputCount, const OrtSession* session, PYORT_OUT size_t* out);
  ORT_API2_STATUS(SessionGetOverridableInitializerCount, const OrtSession* session, PYORT_OUT size_t* out);
  ORT_API2_STATUS(SessionGetInputTypeInfo, const OrtSession* session, size_t index, PYORT_OUT OrtTypeInfo** type_info);
  ORT_API2_STATUS(SessionGetOutputTypeInfo, const OrtSession* session, size_t index, PYORT_OUT OrtTypeInfo** type_info);
  ORT_API2_STATUS(SessionGetOverridableInitializerTypeInfo, const OrtSession* session, size_t index,
      PYORT_OUT OrtTypeInfo** type_info);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(SessionGetInputName, const OrtSession* session, size_t index, OrtAllocator* allocator,
      PYORT_OUT char** value);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(SessionGetOutputName, const OrtSession* session, size_t index, OrtAllocator* allocator,
      PYORT_OUT char** value);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(SessionGetOverridableInitializerName, const OrtSession* session, size_t index,
      OrtAllocator* allocator, PYORT_OUT char** value);
  ORT_API2_STATUS(CreateRunOptions, PYORT_OUT OrtRunOptions** out);
  ORT_API2_STATUS(RunOptionsSetRunLogVerbosityLevel, OrtRunOptions* options, int log_verbosity_level);
  ORT_API2_STATUS(RunOptionsSetRunLogSeverityLevel, OrtRunOptions* options, int log_severity_level);
  ORT_API2_STATUS(RunOptionsSetRunTag, OrtRunOptions* options, PYORT_OPTIONAL const char* run_tag);
  ORT_API2_STATUS(RunOptionsGetRunLogVerbosityLevel, const OrtRunOptions* options, PYORT_OUT int* log_verbosity_level);
  ORT_API2_STATUS(RunOptionsGetRunLogSeverityLevel, const OrtRunOptions* options, PYORT_OUT int* log_severity_level);
  ORT_API2_STATUS(RunOptionsGetRunTag, const OrtRunOptions* options, PYORT_OUT const char** run_tag);
  ORT_API2_STATUS(RunOptionsSetTerminate, OrtRunOptions* options);
  ORT_API2_STATUS(RunOptionsUnsetTerminate, OrtRunOptions* options);
  ORT_API2_STATUS(CreateTensorAsOrtValue, OrtAllocator* allocator, PYORT_COUNT(shape_len) const int64_t* shape,
      size_t shape_len, ONNXTensorElementDataType type, PYORT_OUT OrtValue** out);
  /* Nothing is copied: `p_data` stays the caller's and must outlive the value. */
  ORT_API2_STATUS(CreateTensorWithDataAsOrtValue, const OrtMemoryInfo* info,
      PYORT_INOUT PYORT_BYTES(p_data_len) void* p_data, size_t p_data_len, PYORT_COUNT(shape_len) const int64_t* shape,
      size_t shape_len, ONNXTensorElementDataType type, PYORT_OUT OrtValue** out);
  ORT_API2_STATUS(IsTensor, const OrtValue* value, PYORT_OUT int* out);
  /* The data ends with the value. */
  ORT_API2_STATUS(GetTensorMutableData, OrtValue* value, PYORT_OUT PYORT_MAY_GIVE_NULL void** out);
  ORT_API2_STATUS(FillStringTensor, OrtValue* value, PYORT_COUNT(s_len) const char* const* s, size_t s_len);
  ORT_API2_STATUS(GetStringTensorDataLength, const OrtValue* value, PYORT_OUT size_t* len);
  /* The strings are written end to end, without NULs. */
  ORT_API2_STATUS(GetStringTensorContent, const OrtValue* value, PYORT_OUT PYORT_BYTES(s_len) void* s, size_t s_len,
      PYORT_OUT PYORT_COUNT(offsets_len) size_t* offsets, size_t offsets_len);
  /* Borrowed from `type_info`; NULL for any other kind of type. */
  ORT_API2_STATUS(CastTypeInfoToTensorInfo, const OrtTypeInfo* type_info,
      PYORT_OUT PYORT_MAY_GIVE_NULL const OrtTensorTypeAndShapeInfo** out);
  ORT_API2_STATUS(GetOnnxTypeFromTypeInfo, const OrtTypeInfo* type_info, PYORT_OUT ONNXType* out);
  ORT_API2_STATUS(CreateTensorTypeAndShapeInfo, PYORT_OUT OrtTensorTypeAndShapeInfo** out);
  ORT_API2_STATUS(SetTensorElementType, OrtTensorTypeAndShapeInfo* info, ONNXTensorElementDataType type);
  ORT_API2_STATUS(SetDimensions, OrtTensorTypeAndShapeInfo* info, PYORT_COUNT(dim_count) const int64_t* dim_values,
      size_t dim_count);
  ORT_API2_STATUS(GetTensorElementType, const OrtTensorTypeAndShapeInfo* info,
      PYORT_OUT ONNXTensorElementDataType* out);
  ORT_API2_STATUS(GetDimensionsCount, const OrtTensorTypeAndShapeInfo* info, PYORT_OUT size_t* out);
  ORT_API2_STATUS(GetDimensions, const OrtTensorTypeAndShapeInfo* info,
      PYORT_OUT PYORT_COUNT(dim_values_length) int64_t* dim_values, size_t dim_values_length);
  /* The names end with `info`. */
  ORT_API2_STATUS(GetSymbolicDimensions, const OrtTensorTypeAndShapeInfo* info,
      PYORT_OUT PYORT_COUNT(dim_params_length) const char** dim_params, size_t dim_params_length);
  ORT_API2_STATUS(GetTensorShapeElementCount, const OrtTensorTypeAndShapeInfo* info, PYORT_OUT size_t* out);
  ORT_API2_STATUS(GetTensorTypeAndShape, const OrtValue* value, PYORT_OUT OrtTensorTypeAndShapeInfo** out);
  ORT_API2_STATUS(GetTypeInfo, const OrtValue* value, PYORT_OUT PYORT_MAY_GIVE_NULL OrtTypeInfo** out);
  ORT_API2_STATUS(GetValueType, const OrtValue* value, PYORT_OUT ONNXType* out);
  ORT_API2_STATUS(CreateMemoryInfo, const char* name, OrtAllocatorType type, int id, OrtMemType mem_type,
      PYORT_OUT OrtMemoryInfo** out);
  ORT_API2_STATUS(CreateCpuMemoryInfo, OrtAllocatorType type, OrtMemType mem_type, PYORT_OUT OrtMemoryInfo** out);
  ORT_API2_STATUS(CompareMemoryInfo, const OrtMemoryInfo* info1, const OrtMemoryInfo* info2, PYORT_OUT int* out);
  ORT_API2_STATUS(MemoryInfoGetName, const OrtMemoryInfo* ptr, PYORT_OUT const char** out);
  ORT_API2_STATUS(MemoryInfoGetId, const OrtMemoryInfo* ptr, PYORT_OUT int* out);
  ORT_API2_STATUS(MemoryInfoGetMemType, const OrtMemoryInfo* ptr, PYORT_OUT OrtMemType* out);
  ORT_API2_STATUS(MemoryInfoGetType, const OrtMemoryInfo* ptr, PYORT_OUT OrtAllocatorType* out);
  ORT_API2_STATUS(AllocatorAlloc, OrtAllocator* ort_allocator, size_t size, PYORT_OUT PYORT_MAY_GIVE_NULL void** out);
  ORT_API2_STATUS(AllocatorFree, OrtAllocator* ort_allocator, PYORT_OPTIONAL void* p);
  ORT_API2_STATUS(AllocatorGetInfo, const OrtAllocator* ort_allocator, PYORT_OUT const OrtMemoryInfo** out);
  /* Belongs to the library: do not release it. */
  ORT_API2_STATUS(GetAllocatorWithDefaultOptions, PYORT_OUT OrtAllocator** out);
  ORT_API2_STATUS(AddFreeDimensionOverride, OrtSessionOptions* options, const char* dim_denotation, int64_t dim_value);
  /* Copies the element. Of a map, index 0 is the keys and 1 the values. */
  ORT_API2_STATUS(GetValue, const OrtValue* value, int index, OrtAllocator* allocator, PYORT_OUT OrtValue** out);
  ORT_API2_STATUS(GetValueCount, const OrtValue* value, PYORT_OUT size_t* out);
  /* Copies its inputs: the elements of a sequence, or the keys and the values of a map. */
  ORT_API2_STATUS(CreateValue, PYORT_COUNT(num_values) const OrtValue* const* in, size_t num_values,
      ONNXType value_type, PYORT_OUT OrtValue** out);
  ORT_API2_STATUS(CreateOpaqueValue, const char* domain_name, const char* type_name,
      PYORT_BYTES(data_container_size) const void* data_container, size_t data_container_size,
      PYORT_OUT OrtValue** out);
  ORT_API2_STATUS(GetOpaqueValue, const char* domain_name, const char* type_name, const OrtValue* in,
      PYORT_OUT PYORT_BYTES(data_container_size) void* data_container, size_t data_container_size);
  ORT_API2_STATUS(KernelInfoGetAttribute_float, const OrtKernelInfo* info, const char* name, PYORT_OUT float* out);
  ORT_API2_STATUS(KernelInfoGetAttribute_int64, const OrtKernelInfo* info, const char* name, PYORT_OUT int64_t* out);
  ORT_API2_STATUS(KernelInfoGetAttribute_string, const OrtKernelInfo* info, const char* name,
      PYORT_OUT PYORT_OPTIONAL PYORT_BYTES(*size) char* out, PYORT_INOUT size_t* size);
  ORT_API2_STATUS(KernelContext_GetInputCount, const OrtKernelContext* context, PYORT_OUT size_t* out);
  ORT_API2_STATUS(KernelContext_GetOutputCount, const OrtKernelContext* context, PYORT_OUT size_t* out);
  ORT_API2_STATUS(KernelContext_GetInput, const OrtKernelContext* context, size_t index,
      PYORT_OUT PYORT_MAY_GIVE_NULL const OrtValue** out);
  /* Borrowed from `context`. */
  ORT_API2_STATUS(KernelContext_GetOutput, OrtKernelContext* context, size_t index,
      PYORT_COUNT(dim_count) const int64_t* dim_values, size_t dim_count, PYORT_OUT PYORT_MAY_GIVE_NULL OrtValue** out);
  ORT_CLASS_RELEASE(Env);
  ORT_CLASS_RELEASE(Status);
  ORT_CLASS_RELEASE(MemoryInfo);
  ORT_CLASS_RELEASE(Session);
  ORT_CLASS_RELEASE(Value);
  ORT_CLASS_RELEASE(RunOptions);
  ORT_CLASS_RELEASE(TypeInfo);
  ORT_CLASS_RELEASE(TensorTypeAndShapeInfo);
  ORT_CLASS_RELEASE(SessionOptions);
  ORT_CLASS_RELEASE(CustomOpDomain);

  PYORT_SINCE(2)
  ORT_API2_STATUS(GetDenotationFromTypeInfo, const OrtTypeInfo* type_info, PYORT_OUT const char** const denotation,
      PYORT_OUT size_t* len);
  ORT_API2_STATUS(CastTypeInfoToMapTypeInfo, const OrtTypeInfo* type_info,
      PYORT_OUT PYORT_MAY_GIVE_NULL const OrtMapTypeInfo** out);
  ORT_API2_STATUS(CastTypeInfoToSequenceTypeInfo, const OrtTypeInfo* type_info,
      PYORT_OUT PYORT_MAY_GIVE_NULL const OrtSequenceTypeInfo** out);
  ORT_API2_STATUS(GetMapKeyType, const OrtMapTypeInfo* map_type_info, PYORT_OUT ONNXTensorElementDataType* out);
  ORT_API2_STATUS(GetMapValueType, const OrtMapTypeInfo* map_type_info, PYORT_OUT OrtTypeInfo** type_info);
  ORT_API2_STATUS(GetSequenceElementType, const OrtSequenceTypeInfo* sequence_type_info,
      PYORT_OUT OrtTypeInfo** type_info);
  ORT_CLASS_RELEASE(MapTypeInfo);
  ORT_CLASS_RELEASE(SequenceTypeInfo);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(SessionEndProfiling, OrtSession* session, OrtAllocator* allocator, PYORT_OUT char** out);
  ORT_API2_STATUS(SessionGetModelMetadata, const OrtSession* session, PYORT_OUT OrtModelMetadata** out);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(ModelMetadataGetProducerName, const OrtModelMetadata* model_metadata, OrtAllocator* allocator,
      PYORT_OUT char** value);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(ModelMetadataGetGraphName, const OrtModelMetadata* model_metadata, OrtAllocator* allocator,
      PYORT_OUT char** value);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(ModelMetadataGetDomain, const OrtModelMetadata* model_metadata, OrtAllocator* allocator,
      PYORT_OUT char** value);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(ModelMetadataGetDescription, const OrtModelMetadata* model_metadata, OrtAllocator* allocator,
      PYORT_OUT char** value);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(ModelMetadataLookupCustomMetadataMap, const OrtModelMetadata* model_metadata, OrtAllocator* allocator,
      const char* key, PYORT_OUT PYORT_MAY_GIVE_NULL char** value);
  ORT_API2_STATUS(ModelMetadataGetVersion, const OrtModelMetadata* model_metadata, PYORT_OUT int64_t* value);
  ORT_CLASS_RELEASE(ModelMetadata);

  PYORT_SINCE(3)
  ORT_API2_STATUS(CreateEnvWithGlobalThreadPools, OrtLoggingLevel log_severity_level, const char* logid,
      const OrtThreadingOptions* tp_options, PYORT_OUT OrtEnv** out);
  ORT_API2_STATUS(DisablePerSessionThreads, OrtSessionOptions* options);
  ORT_API2_STATUS(CreateThreadingOptions, PYORT_OUT OrtThreadingOptions** out);
  ORT_CLASS_RELEASE(ThreadingOptions);
  /* The array and each key come from `allocator`: free them there. */
  ORT_API2_STATUS(ModelMetadataGetCustomMetadataMapKeys, const OrtModelMetadata* model_metadata,
      OrtAllocator* allocator, PYORT_OUT PYORT_MAY_GIVE_NULL PYORT_COUNT(*num_keys) char*** keys,
      PYORT_OUT int64_t* num_keys);
  ORT_API2_STATUS(AddFreeDimensionOverrideByName, OrtSessionOptions* options, const char* dim_name, int64_t dim_value);

  PYORT_SINCE(4)
  /* Give the list back with ReleaseAvailableProviders. */
  ORT_API2_STATUS(GetAvailableProviders, PYORT_OUT PYORT_COUNT(*provider_length) char*** out_ptr,
      PYORT_OUT int* provider_length);
  ORT_API2_STATUS(ReleaseAvailableProviders, PYORT_OPTIONAL char** ptr, int providers_length);

  PYORT_SINCE(5)
  ORT_API2_STATUS(GetStringTensorElementLength, const OrtValue* value, size_t index, PYORT_OUT size_t* out);
  ORT_API2_STATUS(GetStringTensorElement, const OrtValue* value, size_t s_len, size_t index,
      PYORT_OUT PYORT_BYTES(s_len) void* s);
  ORT_API2_STATUS(FillStringTensorElement, OrtValue* value, const char* s, size_t index);
  ORT_API2_STATUS(AddSessionConfigEntry, OrtSessionOptions* options, const char* config_key, const char* config_value);
  ORT_API2_STATUS(CreateAllocator, const OrtSession* session, const OrtMemoryInfo* mem_info,
      PYORT_OUT OrtAllocator** out);
  ORT_CLASS_RELEASE(Allocator);
  ORT_API2_STATUS(RunWithBinding, OrtSession* session, const OrtRunOptions* run_options,
      const OrtIoBinding* binding_ptr);
  ORT_API2_STATUS(CreateIoBinding, OrtSession* session, PYORT_OUT OrtIoBinding** out);
  ORT_CLASS_RELEASE(IoBinding);
  ORT_API2_STATUS(BindInput, OrtIoBinding* binding_ptr, const char* name, const OrtValue* val_ptr);
  ORT_API2_STATUS(BindOutput, OrtIoBinding* binding_ptr, const char* name, const OrtValue* val_ptr);
  ORT_API2_STATUS(BindOutputToDevice, OrtIoBinding* binding_ptr, const char* name, const OrtMemoryInfo* mem_info_ptr);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(GetBoundOutputNames, const OrtIoBinding* binding_ptr, OrtAllocator* allocator,
      PYORT_OUT char** buffer, PYORT_OUT PYORT_COUNT(count) size_t** lengths, PYORT_OUT size_t* count);
  ORT_API2_STATUS(GetBoundOutputValues, const OrtIoBinding* binding_ptr, OrtAllocator* allocator,
      PYORT_OUT PYORT_MAY_GIVE_NULL PYORT_COUNT(output_count) OrtValue*** output, PYORT_OUT size_t* output_count);
  ORT_API_T(void, ClearBoundInputs, OrtIoBinding* binding_ptr);
  ORT_API_T(void, ClearBoundOutputs, OrtIoBinding* binding_ptr);
  ORT_API2_STATUS(TensorAt, OrtValue* value, PYORT_COUNT(location_values_count) const int64_t* location_values,
      size_t location_values_count, PYORT_OUT void** out);
  ORT_API2_STATUS(CreateAndRegisterAllocator, OrtEnv* env, const OrtMemoryInfo* mem_info,
      PYORT_OPTIONAL const OrtArenaCfg* arena_cfg);
  ORT_API2_STATUS(SetLanguageProjection, const OrtEnv* ort_env, OrtLanguageProjection projection);
  ORT_API2_STATUS(SessionGetProfilingStartTimeNs, const OrtSession* session, PYORT_OUT uint64_t* out);
  ORT_API2_STATUS(SetGlobalIntraOpNumThreads, OrtThreadingOptions* tp_options, int intra_op_num_threads);
  ORT_API2_STATUS(SetGlobalInterOpNumThreads, OrtThreadingOptions* tp_options, int inter_op_num_threads);
  ORT_API2_STATUS(SetGlobalSpinControl, OrtThreadingOptions* tp_options, int allow_spinning);

  PYORT_SINCE(6)
  /* The value's data must outlive the sessions that use it. */
  ORT_API2_STATUS(AddInitializer, OrtSessionOptions* options, const char* name, const OrtValue* val);
  ORT_API2_STATUS(CreateEnvWithCustomLoggerAndGlobalThreadPools, OrtLoggingFunction logging_function,
      PYORT_OPTIONAL void* logger_param, OrtLoggingLevel log_severity_level, const char* logid,
      const OrtThreadingOptions* tp_options, PYORT_OUT OrtEnv** out);
  ORT_API2_STATUS(SessionOptionsAppendExecutionProvider_CUDA, OrtSessionOptions* options,
      const OrtCUDAProviderOptions* cuda_options);
  ORT_API2_STATUS(SessionOptionsAppendExecutionProvider_ROCM, OrtSessionOptions* options,
      const OrtROCMProviderOptions* rocm_options);
  ORT_API2_STATUS(SessionOptionsAppendExecutionProvider_OpenVINO, OrtSessionOptions* options,
      const OrtOpenVINOProviderOptions* provider_options);
  ORT_API2_STATUS(SetGlobalDenormalAsZero, OrtThreadingOptions* tp_options);
  ORT_API2_STATUS(CreateArenaCfg, size_t max_mem, int arena_extend_strategy, int initial_chunk_size_bytes,
      int max_dead_bytes_per_chunk, PYORT_OUT OrtArenaCfg** out);
  ORT_CLASS_RELEASE(ArenaCfg);

  PYORT_SINCE(7)
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(ModelMetadataGetGraphDescription, const OrtModelMetadata* model_metadata, OrtAllocator* allocator,
      PYORT_OUT char** value);
  ORT_API2_STATUS(SessionOptionsAppendExecutionProvider_TensorRT, OrtSessionOptions* options,
      const OrtTensorRTProviderOptions* tensorrt_options);
  ORT_API2_STATUS(SetCurrentGpuDeviceId, int device_id);
  ORT_API2_STATUS(GetCurrentGpuDeviceId, PYORT_OUT int* device_id);

  PYORT_SINCE(8)
  ORT_API2_STATUS(KernelInfoGetAttributeArray_float, const OrtKernelInfo* info, const char* name,
      PYORT_OUT PYORT_OPTIONAL PYORT_COUNT(*size) float* out, PYORT_INOUT size_t* size);
  ORT_API2_STATUS(KernelInfoGetAttributeArray_int64, const OrtKernelInfo* info, const char* name,
      PYORT_OUT PYORT_OPTIONAL PYORT_COUNT(*size) int64_t* out, PYORT_INOUT size_t* size);
  ORT_API2_STATUS(CreateArenaCfgV2, PYORT_COUNT(num_keys) const char* const* arena_config_keys,
      PYORT_COUNT(num_keys) const size_t* arena_config_values, size_t num_keys, PYORT_OUT OrtArenaCfg** out);
  ORT_API2_STATUS(AddRunConfigEntry, OrtRunOptions* options, const char* config_key, const char* config_value);
  ORT_API2_STATUS(CreatePrepackedWeightsContainer, PYORT_OUT OrtPrepackedWeightsContainer** out);
  ORT_CLASS_RELEASE(PrepackedWeightsContainer);
  ORT_API2_STATUS(CreateSessionWithPrepackedWeightsContainer, const OrtEnv* env, const ORTCHAR_T* model_path,
      PYORT_OPTIONAL const OrtSessionOptions* options, OrtPrepackedWeightsContainer* prepacked_weights_container,
      PYORT_OUT OrtSession** out);
  ORT_API2_STATUS(CreateSessionFromArrayWithPrepackedWeightsContainer, const OrtEnv* env,
      PYORT_BYTES(model_data_length) const void* model_data, size_t model_data_length,
      PYORT_OPTIONAL const OrtSessionOptions* options, OrtPrepackedWeightsContainer* prepacked_weights_container,
      PYORT_OUT OrtSession** out);

  PYORT_SINCE(9)
  ORT_API2_STATUS(SessionOptionsAppendExecutionProvider_TensorRT_V2, OrtSessionOptions* options,
      const OrtTensorRTProviderOptionsV2* tensorrt_options);
  ORT_API2_STATUS(CreateTensorRTProviderOptions, PYORT_OUT OrtTensorRTProviderOptionsV2** out);
  ORT_API2_STATUS(UpdateTensorRTProviderOptions, OrtTensorRTProviderOptionsV2* tensorrt_options,
      PYORT_COUNT(num_keys) const char* const* provider_options_keys,
      PYORT_COUNT(num_keys) const char* const* provider_options_values, size_t num_keys);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(GetTensorRTProviderOptionsAsString, const OrtTensorRTProviderOptionsV2* tensorrt_options,
      OrtAllocator* allocator, PYORT_OUT char** ptr);
  ORT_API_T(void, ReleaseTensorRTProviderOptions, PYORT_OPTIONAL PYORT_FREES OrtTensorRTProviderOptionsV2* input);
  ORT_API2_STATUS(EnableOrtCustomOps, OrtSessionOptions* options);
  /* `allocator` stays the caller's, and must outlive its registration. */
  ORT_API2_STATUS(RegisterAllocator, OrtEnv* env, OrtAllocator* allocator);
  ORT_API2_STATUS(UnregisterAllocator, OrtEnv* env, const OrtMemoryInfo* mem_info);
  ORT_API2_STATUS(IsSparseTensor, const OrtValue* value, PYORT_OUT int* out);
  ORT_API2_STATUS(CreateSparseTensorAsOrtValue, OrtAllocator* allocator,
      PYORT_COUNT(dense_shape_len) const int64_t* dense_shape, size_t dense_shape_len, ONNXTensorElementDataType type,
      PYORT_OUT OrtValue** out);
  ORT_API2_STATUS(FillSparseTensorCoo, OrtValue* ort_value, const OrtMemoryInfo* data_mem_info,
      PYORT_COUNT(values_shape_len) const int64_t* values_shape, size_t values_shape_len,
      PYORT_OPTIONAL const void* values,
      PYORT_COUNT(indices_num) const int64_t* indices_data, size_t indices_num);
  ORT_API2_STATUS(FillSparseTensorCsr, OrtValue* ort_value, const OrtMemoryInfo* data_mem_info,
      PYORT_COUNT(values_shape_len) const int64_t* values_shape, size_t values_shape_len,
      PYORT_OPTIONAL const void* values,
      PYORT_COUNT(inner_indices_num) const int64_t* inner_indices_data, size_t inner_indices_num,
      PYORT_COUNT(outer_indices_num) const int64_t* outer_indices_data, size_t outer_indices_num);
  ORT_API2_STATUS(FillSparseTensorBlockSparse, OrtValue* ort_value, const OrtMemoryInfo* data_mem_info,
      PYORT_COUNT(values_shape_len) const int64_t* values_shape, size_t values_shape_len,
      PYORT_OPTIONAL const void* values,
      PYORT_COUNT(indices_shape_len) const int64_t* indices_shape_data, size_t indices_shape_len,
      PYORT_OPTIONAL const int32_t* indices_data);
  ORT_API2_STATUS(CreateSparseTensorWithValuesAsOrtValue, const OrtMemoryInfo* info,
      PYORT_INOUT PYORT_OPTIONAL void* p_data, PYORT_COUNT(dense_shape_len) const int64_t* dense_shape,
      size_t dense_shape_len, PYORT_COUNT(values_shape_len) const int64_t* values_shape, size_t values_shape_len,
      ONNXTensorElementDataType type, PYORT_OUT OrtValue** out);
  ORT_API2_STATUS(UseCooIndices, OrtValue* ort_value,
      PYORT_INOUT PYORT_OPTIONAL PYORT_COUNT(indices_num) int64_t* indices_data, size_t indices_num);
  ORT_API2_STATUS(UseCsrIndices, OrtValue* ort_value,
      PYORT_INOUT PYORT_OPTIONAL PYORT_COUNT(inner_num) int64_t* inner_data, size_t inner_num,
      PYORT_INOUT PYORT_OPTIONAL PYORT_COUNT(outer_num) int64_t* outer_data, size_t outer_num);
  ORT_API2_STATUS(UseBlockSparseIndices, OrtValue* ort_value,
      PYORT_COUNT(indices_shape_len) const int64_t* indices_shape, size_t indices_shape_len,
      PYORT_INOUT PYORT_OPTIONAL int32_t* indices_data);
  ORT_API2_STATUS(GetSparseTensorFormat, const OrtValue* ort_value, PYORT_OUT OrtSparseFormat* out);
  ORT_API2_STATUS(GetSparseTensorValuesTypeAndShape, const OrtValue* ort_value,
      PYORT_OUT OrtTensorTypeAndShapeInfo** out);
  ORT_API2_STATUS(GetSparseTensorValues, const OrtValue* ort_value, PYORT_OUT const void** out);
  ORT_API2_STATUS(GetSparseTensorIndicesTypeShape, const OrtValue* ort_value, OrtSparseIndicesFormat indices_format,
      PYORT_OUT OrtTensorTypeAndShapeInfo** out);
  ORT_API2_STATUS(GetSparseTensorIndices, const OrtValue* ort_value, OrtSparseIndicesFormat indices_format,
      PYORT_OUT size_t* num_indices, PYORT_OUT const void** indices);

  PYORT_SINCE(10)
  ORT_API2_STATUS(HasValue, const OrtValue* value, PYORT_OUT int* out);
  ORT_API2_STATUS(KernelContext_GetGPUComputeStream, const OrtKernelContext* context,
      PYORT_OUT PYORT_MAY_GIVE_NULL void** out);
  ORT_API2_STATUS(GetTensorMemoryInfo, const OrtValue* value, PYORT_OUT const OrtMemoryInfo** mem_info);
  ORT_API2_STATUS(GetExecutionProviderApi, const char* provider_name, uint32_t version,
      PYORT_OUT const void** provider_api);
  ORT_API2_STATUS(SessionOptionsSetCustomCreateThreadFn, OrtSessionOptions* options,
      OrtCustomCreateThreadFn ort_custom_create_thread_fn);
  ORT_API2_STATUS(SessionOptionsSetCustomThreadCreationOptions, OrtSessionOptions* options,
      PYORT_OPTIONAL void* ort_custom_thread_creation_options);
  ORT_API2_STATUS(SessionOptionsSetCustomJoinThreadFn, OrtSessionOptions* options,
      OrtCustomJoinThreadFn ort_custom_join_thread_fn);
  ORT_API2_STATUS(SetGlobalCustomCreateThreadFn, OrtThreadingOptions* tp_options,
      OrtCustomCreateThreadFn ort_custom_create_thread_fn);
  ORT_API2_STATUS(SetGlobalCustomThreadCreationOptions, OrtThreadingOptions* tp_options,
      PYORT_OPTIONAL void* ort_custom_thread_creation_options);
  ORT_API2_STATUS(SetGlobalCustomJoinThreadFn, OrtThreadingOptions* tp_options,
      OrtCustomJoinThreadFn ort_custom_join_thread_fn);
  ORT_API2_STATUS(SynchronizeBoundInputs, OrtIoBinding* binding_ptr);
  ORT_API2_STATUS(SynchronizeBoundOutputs, OrtIoBinding* binding_ptr);

  PYORT_SINCE(11)
  ORT_API2_STATUS(SessionOptionsAppendExecutionProvider_CUDA_V2, OrtSessionOptions* options,
      const OrtCUDAProviderOptionsV2* cuda_options);
  ORT_API2_STATUS(CreateCUDAProviderOptions, PYORT_OUT OrtCUDAProviderOptionsV2** out);
  ORT_API2_STATUS(UpdateCUDAProviderOptions, OrtCUDAProviderOptionsV2* cuda_options,
      PYORT_COUNT(num_keys) const char* const* provider_options_keys,
      PYORT_COUNT(num_keys) const char* const* provider_options_values, size_t num_keys);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(GetCUDAProviderOptionsAsString, const OrtCUDAProviderOptionsV2* cuda_options, OrtAllocator* allocator,
      PYORT_OUT char** ptr);
  ORT_API_T(void, ReleaseCUDAProviderOptions, PYORT_OPTIONAL PYORT_FREES OrtCUDAProviderOptionsV2* input);
  ORT_API2_STATUS(SessionOptionsAppendExecutionProvider_MIGraphX, OrtSessionOptions* options,
      const OrtMIGraphXProviderOptions* migraphx_options);

  PYORT_SINCE(12)
  ORT_API2_STATUS(AddExternalInitializers, OrtSessionOptions* options,
      PYORT_COUNT(num_initializers) const char* const* initializer_names,
      PYORT_COUNT(num_initializers) const OrtValue* const* initializers, size_t num_initializers);
  ORT_API2_STATUS(CreateOpAttr, const char* name, const void* data, int len, OrtOpAttrType type,
      PYORT_OUT OrtOpAttr** op_attr);
  ORT_CLASS_RELEASE(OpAttr);
  ORT_API2_STATUS(CreateOp, const OrtKernelInfo* info, const char* op_name, const char* domain, int version,
      PYORT_COUNT(type_constraint_count) const char** type_constraint_names,
      PYORT_COUNT(type_constraint_count) const ONNXTensorElementDataType* type_constraint_values,
      int type_constraint_count, PYORT_COUNT(attr_count) const OrtOpAttr* const* attr_values, int attr_count,
      int input_count, int output_count, PYORT_OUT OrtOp** ort_op);
  ORT_API2_STATUS(InvokeOp, const OrtKernelContext* context, const OrtOp* ort_op,
      PYORT_COUNT(input_count) const OrtValue* const* input_values, int input_count,
      PYORT_INOUT PYORT_COUNT(output_count) OrtValue* const* output_values, int output_count);
  ORT_CLASS_RELEASE(Op);
  ORT_API2_STATUS(SessionOptionsAppendExecutionProvider, OrtSessionOptions* options, const char* provider_name,
      PYORT_COUNT(num_keys) const char* const* provider_options_keys,
      PYORT_COUNT(num_keys) const char* const* provider_options_values, size_t num_keys);
  ORT_API2_STATUS(CopyKernelInfo, const OrtKernelInfo* info, PYORT_OUT OrtKernelInfo** info_copy);
  ORT_CLASS_RELEASE(KernelInfo);

  PYORT_SINCE(13)
  /* Always NULL. */
  ORT_API_T(const OrtTrainingApi*, GetTrainingApi, uint32_t version);
  ORT_API2_STATUS(SessionOptionsAppendExecutionProvider_CANN, OrtSessionOptions* options,
      const OrtCANNProviderOptions* cann_options);
  ORT_API2_STATUS(CreateCANNProviderOptions, PYORT_OUT OrtCANNProviderOptions** out);
  ORT_API2_STATUS(UpdateCANNProviderOptions, OrtCANNProviderOptions* cann_options,
      PYORT_COUNT(num_keys) const char* const* provider_options_keys,
      PYORT_COUNT(num_keys) const char* const* provider_options_values, size_t num_keys);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(GetCANNProviderOptionsAsString, const OrtCANNProviderOptions* cann_options, OrtAllocator* allocator,
      PYORT_OUT char** ptr);
  ORT_CLASS_RELEASE(CANNProviderOptions);

  PYORT_SINCE(14)
  ORT_API_T(void, MemoryInfoGetDeviceType, const OrtMemoryInfo* ptr, PYORT_OUT OrtMemoryInfoDeviceType* out);
  ORT_API2_STATUS(UpdateEnvWithCustomLogLevel, OrtEnv* ort_env, OrtLoggingLevel log_severity_level);
  ORT_API2_STATUS(SetGlobalIntraOpThreadAffinity, OrtThreadingOptions* tp_options, const char* affinity_string);
  ORT_API2_STATUS(RegisterCustomOpsLibrary_V2, OrtSessionOptions* options, const ORTCHAR_T* library_name);
  ORT_API2_STATUS(RegisterCustomOpsUsingFunction, OrtSessionOptions* options, const char* registration_func_name);
  ORT_API2_STATUS(KernelInfo_GetInputCount, const OrtKernelInfo* info, PYORT_OUT size_t* out);
  ORT_API2_STATUS(KernelInfo_GetOutputCount, const OrtKernelInfo* info, PYORT_OUT size_t* out);
  ORT_API2_STATUS(KernelInfo_GetInputName, const OrtKernelInfo* info, size_t index,
      PYORT_OUT PYORT_OPTIONAL PYORT_BYTES(*size) char* out, PYORT_INOUT size_t* size);
  ORT_API2_STATUS(KernelInfo_GetOutputName, const OrtKernelInfo* info, size_t index,
      PYORT_OUT PYORT_OPTIONAL PYORT_BYTES(*size) char* out, PYORT_INOUT size_t* size);
  ORT_API2_STATUS(KernelInfo_GetInputTypeInfo, const OrtKernelInfo* info, size_t index,
      PYORT_OUT OrtTypeInfo** type_info);
  ORT_API2_STATUS(KernelInfo_GetOutputTypeInfo, const OrtKernelInfo* info, size_t index,
      PYORT_OUT OrtTypeInfo** type_info);
  ORT_API2_STATUS(KernelInfoGetAttribute_tensor, const OrtKernelInfo* info, const char* name, OrtAllocator* allocator,
      PYORT_OUT OrtValue** out);
  ORT_API2_STATUS(HasSessionConfigEntry, const OrtSessionOptions* options, const char* config_key, PYORT_OUT int* out);
  /* With a NULL buffer, writes the size needed, which counts the closing NUL. */
  ORT_API2_STATUS(GetSessionConfigEntry, const OrtSessionOptions* options, const char* config_key,
      PYORT_OUT PYORT_OPTIONAL PYORT_BYTES(*size) char* config_value, PYORT_INOUT size_t* size);

  PYORT_SINCE(15)
  ORT_API2_STATUS(SessionOptionsAppendExecutionProvider_Dnnl, OrtSessionOptions* options,
      const OrtDnnlProviderOptions* dnnl_options);
  ORT_API2_STATUS(CreateDnnlProviderOptions, PYORT_OUT OrtDnnlProviderOptions** out);
  ORT_API2_STATUS(UpdateDnnlProviderOptions, OrtDnnlProviderOptions* dnnl_options,
      PYORT_COUNT(num_keys) const char* const* provider_options_keys,
      PYORT_COUNT(num_keys) const char* const* provider_options_values, size_t num_keys);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(GetDnnlProviderOptionsAsString, const OrtDnnlProviderOptions* dnnl_options, OrtAllocator* allocator,
      PYORT_OUT char** ptr);
  ORT_CLASS_RELEASE(DnnlProviderOptions);
  ORT_API2_STATUS(KernelInfo_GetNodeName, const OrtKernelInfo* info,
      PYORT_OUT PYORT_OPTIONAL PYORT_BYTES(*size) char* out, PYORT_INOUT size_t* size);
  ORT_API2_STATUS(KernelInfo_GetLogger, const OrtKernelInfo* info, PYORT_OUT const OrtLogger** logger);
  ORT_API2_STATUS(KernelContext_GetLogger, const OrtKernelContext* context, PYORT_OUT const OrtLogger** logger);
  ORT_API2_STATUS(Logger_LogMessage, const OrtLogger* logger, OrtLoggingLevel log_severity_level, const char* message,
      const ORTCHAR_T* file_path, int line_number, const char* func_name);
  ORT_API2_STATUS(Logger_GetLoggingSeverityLevel, const OrtLogger* logger, PYORT_OUT OrtLoggingLevel* out);
  ORT_API2_STATUS(KernelInfoGetConstantInput_tensor, const OrtKernelInfo* info, size_t index,
      PYORT_OUT int* is_constant, PYORT_OUT const OrtValue** out);
  ORT_API2_STATUS(CastTypeInfoToOptionalTypeInfo, const OrtTypeInfo* type_info,
      PYORT_OUT PYORT_MAY_GIVE_NULL const OrtOptionalTypeInfo** out);
  ORT_API2_STATUS(GetOptionalContainedTypeInfo, const OrtOptionalTypeInfo* optional_type_info,
      PYORT_OUT OrtTypeInfo** out);
  /* The caller writes the element into `*buffer`, which ends with the value. */
  ORT_API2_STATUS(GetResizedStringTensorElementBuffer, OrtValue* value, size_t index, size_t length_in_bytes,
      PYORT_OUT char** buffer);
  ORT_API2_STATUS(KernelContext_GetAllocator, const OrtKernelContext* context, const OrtMemoryInfo* mem_info,
      PYORT_OUT OrtAllocator** out);
  ORT_API_T(const char*, GetBuildInfoString, void);

  PYORT_SINCE(16)
  ORT_API2_STATUS(CreateROCMProviderOptions, PYORT_OUT OrtROCMProviderOptions** out);
  ORT_API2_STATUS(UpdateROCMProviderOptions, OrtROCMProviderOptions* rocm_options,
      PYORT_COUNT(num_keys) const char* const* provider_options_keys,
      PYORT_COUNT(num_keys) const char* const* provider_options_values, size_t num_keys);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(GetROCMProviderOptionsAsString, const OrtROCMProviderOptions* rocm_options, OrtAllocator* allocator,
      PYORT_OUT char** ptr);
  ORT_CLASS_RELEASE(ROCMProviderOptions);
  ORT_API2_STATUS(CreateAndRegisterAllocatorV2, OrtEnv* env, const char* provider_type, const OrtMemoryInfo* mem_info,
      PYORT_OPTIONAL const OrtArenaCfg* arena_cfg, PYORT_COUNT(num_keys) const char* const* provider_options_keys,
      PYORT_COUNT(num_keys) const char* const* provider_options_values, size_t num_keys);
  ORT_API2_STATUS(RunAsync, OrtSession* session, PYORT_OPTIONAL const OrtRunOptions* run_options,
      PYORT_COUNT(input_len) const char* const* input_names, PYORT_COUNT(input_len) const OrtValue* const* input,
      size_t input_len, PYORT_COUNT(output_names_len) const char* const* output_names, size_t output_names_len,
      PYORT_INOUT PYORT_COUNT(output_names_len) OrtValue** output, RunAsyncCallbackFn run_async_callback,
      PYORT_OPTIONAL void* user_data);
  ORT_API2_STATUS(UpdateTensorRTProviderOptionsWithValue, OrtTensorRTProviderOptionsV2* tensorrt_options,
      const char* key, void* value);
  ORT_API2_STATUS(GetTensorRTProviderOptionsByName, const OrtTensorRTProviderOptionsV2* tensorrt_options,
      const char* key, PYORT_OUT void** ptr);
  ORT_API2_STATUS(UpdateCUDAProviderOptionsWithValue, OrtCUDAProviderOptionsV2* cuda_options, const char* key,
      void* value);
  ORT_API2_STATUS(GetCUDAProviderOptionsByName, const OrtCUDAProviderOptionsV2* cuda_options, const char* key,
      PYORT_OUT void** ptr);
  ORT_API2_STATUS(KernelContext_GetResource, const OrtKernelContext* context, int resource_version, int resource_id,
      PYORT_OUT void** resource);
