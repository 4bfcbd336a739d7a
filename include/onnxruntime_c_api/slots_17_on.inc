/* The members of OrtApi from API version 17 on, in order. Include onnxruntime_c_api.h, not this file. */

  PYORT_SINCE(17)
  ORT_API2_STATUS(SetUserLoggingFunction, OrtSessionOptions* options,
      PYORT_OPTIONAL OrtLoggingFunction user_logging_function, PYORT_OPTIONAL void* user_logging_param);
  ORT_API2_STATUS(ShapeInferContext_GetInputCount, const OrtShapeInferContext* context, PYORT_OUT size_t* out);
  ORT_API2_STATUS(ShapeInferContext_GetInputTypeShape, const OrtShapeInferContext* context, size_t index,
      PYORT_OUT OrtTensorTypeAndShapeInfo** info);
  ORT_API2_STATUS(ShapeInferContext_GetAttribute, const OrtShapeInferContext* context, const char* attr_name,
      PYORT_OUT const OrtOpAttr** attr);
  ORT_API2_STATUS(ShapeInferContext_SetOutputTypeShape, const OrtShapeInferContext* context, size_t index,
      const OrtTensorTypeAndShapeInfo* info);
  ORT_API2_STATUS(SetSymbolicDimensions, OrtTensorTypeAndShapeInfo* info,
      PYORT_COUNT(dim_params_length) const char** dim_params, size_t dim_params_length);
  ORT_API2_STATUS(ReadOpAttr, const OrtOpAttr* op_attr, OrtOpAttrType type, PYORT_INOUT PYORT_BYTES(len) void* data,
      size_t len, PYORT_OUT size_t* out);
  ORT_API2_STATUS(SetDeterministicCompute, OrtSessionOptions* options, bool value);
  ORT_API2_STATUS(KernelContext_ParallelFor, const OrtKernelContext* context, OrtParallelForFn fn, size_t total,
      size_t num_batch, void* usr_data);
  ORT_API2_STATUS(SessionOptionsAppendExecutionProvider_OpenVINO_V2, OrtSessionOptions* options,
      PYORT_COUNT(num_keys) const char* const* provider_options_keys,
      PYORT_COUNT(num_keys) const char* const* provider_options_values, size_t num_keys);

  PYORT_SINCE(18)
  ORT_API2_STATUS(SessionOptionsAppendExecutionProvider_VitisAI, OrtSessionOptions* options,
      PYORT_COUNT(num_keys) const char* const* provider_options_keys,
      PYORT_COUNT(num_keys) const char* const* provider_options_values, size_t num_keys);
  ORT_API2_STATUS(KernelContext_GetScratchBuffer, const OrtKernelContext* context, const OrtMemoryInfo* mem_info,
      size_t count_or_bytes, PYORT_OUT void** out);
  ORT_API2_STATUS(KernelInfoGetAllocator, const OrtKernelInfo* info, OrtMemType mem_type, PYORT_OUT OrtAllocator** out);
  ORT_API2_STATUS(AddExternalInitializersFromFilesInMemory, OrtSessionOptions* options,
      PYORT_COUNT(num_external_initializer_files) const ORTCHAR_T* const* external_initializer_file_names,
      PYORT_COUNT(num_external_initializer_files) char* const* external_initializer_file_buffer_array,
      PYORT_COUNT(num_external_initializer_files) const size_t* external_initializer_file_lengths,
      size_t num_external_initializer_files);

  PYORT_SINCE(20)
  ORT_API2_STATUS(CreateLoraAdapter, const ORTCHAR_T* adapter_file_path, PYORT_OPTIONAL OrtAllocator* allocator,
      PYORT_OUT OrtLoraAdapter** out);
  ORT_API2_STATUS(CreateLoraAdapterFromArray, PYORT_BYTES(num_bytes) const void* bytes, size_t num_bytes,
      PYORT_OPTIONAL OrtAllocator* allocator, PYORT_OUT OrtLoraAdapter** out);
  ORT_CLASS_RELEASE(LoraAdapter);
  ORT_API2_STATUS(RunOptionsAddActiveLoraAdapter, OrtRunOptions* options, const OrtLoraAdapter* adapter);
  ORT_API2_STATUS(SetEpDynamicOptions, OrtSession* sess, PYORT_COUNT(kv_len) const char* const* keys,
      PYORT_COUNT(kv_len) const char* const* values, size_t kv_len);

  PYORT_SINCE(22)
  ORT_CLASS_RELEASE(ValueInfo);
  ORT_CLASS_RELEASE(Node);
  ORT_CLASS_RELEASE(Graph);
  ORT_CLASS_RELEASE(Model);
  ORT_API2_STATUS(GetValueInfoName, const OrtValueInfo* value_info, PYORT_OUT const char** name);
  ORT_API2_STATUS(GetValueInfoTypeInfo, const OrtValueInfo* value_info, PYORT_OUT const OrtTypeInfo** type_info);
  ORT_API_T(const OrtModelEditorApi*, GetModelEditorApi, void);
  /* On success the value owns `p_data`, and frees it through `deleter`. */
  ORT_API2_STATUS(CreateTensorWithDataAndDeleterAsOrtValue, OrtAllocator* deleter, PYORT_BYTES(p_data_len) void* p_data,
      size_t p_data_len, PYORT_COUNT(shape_len) const int64_t* shape, size_t shape_len, ONNXTensorElementDataType type,
      PYORT_OUT OrtValue** out);
  ORT_API2_STATUS(SessionOptionsSetLoadCancellationFlag, OrtSessionOptions* options, bool cancel);
  ORT_API_T(const OrtCompileApi*, GetCompileApi, void);
  ORT_API_T(void, CreateKeyValuePairs, PYORT_OUT OrtKeyValuePairs** out);
  ORT_API_T(void, AddKeyValuePair, OrtKeyValuePairs* kvps, const char* key, const char* value);
  ORT_API_T(const char*, GetKeyValue, const OrtKeyValuePairs* kvps, const char* key);
  /* The arrays end with `kvps`, or when it changes. */
  ORT_API_T(void, GetKeyValuePairs, const OrtKeyValuePairs* kvps,
      PYORT_OUT PYORT_COUNT(*num_entries) const char* const** keys,
      PYORT_OUT PYORT_COUNT(*num_entries) const char* const** values, PYORT_OUT size_t* num_entries);
  ORT_API_T(void, RemoveKeyValuePair, OrtKeyValuePairs* kvps, const char* key);
  ORT_CLASS_RELEASE(KeyValuePairs);
  ORT_API2_STATUS(RegisterExecutionProviderLibrary, OrtEnv* env, const char* registration_name, const ORTCHAR_T* path);
  ORT_API2_STATUS(UnregisterExecutionProviderLibrary, OrtEnv* env, const char* registration_name);
  ORT_API2_STATUS(GetEpDevices, const OrtEnv* env,
      PYORT_OUT PYORT_COUNT(*num_ep_devices) const OrtEpDevice* const** ep_devices, PYORT_OUT size_t* num_ep_devices);
  ORT_API2_STATUS(SessionOptionsAppendExecutionProvider_V2, OrtSessionOptions* session_options, OrtEnv* env,
      PYORT_COUNT(num_ep_devices) const OrtEpDevice* const* ep_devices, size_t num_ep_devices,
      PYORT_OPTIONAL PYORT_COUNT(num_ep_options) const char* const* ep_option_keys,
      PYORT_OPTIONAL PYORT_COUNT(num_ep_options) const char* const* ep_option_vals, size_t num_ep_options);
  ORT_API2_STATUS(SessionOptionsSetEpSelectionPolicy, OrtSessionOptions* session_options,
      OrtExecutionProviderDevicePolicy policy);
  ORT_API2_STATUS(SessionOptionsSetEpSelectionPolicyDelegate, OrtSessionOptions* session_options,
      EpSelectionDelegate delegate, PYORT_OPTIONAL void* delegate_state);
  ORT_API_T(OrtHardwareDeviceType, HardwareDevice_Type, const OrtHardwareDevice* device);
  ORT_API_T(uint32_t, HardwareDevice_VendorId, const OrtHardwareDevice* device);
  ORT_API_T(const char*, HardwareDevice_Vendor, const OrtHardwareDevice* device);
  ORT_API_T(uint32_t, HardwareDevice_DeviceId, const OrtHardwareDevice* device);
  ORT_API_T(const OrtKeyValuePairs*, HardwareDevice_Metadata, const OrtHardwareDevice* device);
  ORT_API_T(const char*, EpDevice_EpName, const OrtEpDevice* ep_device);
  ORT_API_T(const char*, EpDevice_EpVendor, const OrtEpDevice* ep_device);
  ORT_API_T(const OrtKeyValuePairs*, EpDevice_EpMetadata, const OrtEpDevice* ep_device);
  ORT_API_T(const OrtKeyValuePairs*, EpDevice_EpOptions, const OrtEpDevice* ep_device);
  ORT_API_T(const OrtHardwareDevice*, EpDevice_Device, const OrtEpDevice* ep_device);
  ORT_API_T(const OrtEpApi*, GetEpApi, void);

  PYORT_SINCE(23)
  ORT_API2_STATUS(GetTensorSizeInBytes, const OrtValue* ort_value, PYORT_OUT size_t* size);
  ORT_API2_STATUS(AllocatorGetStats, const OrtAllocator* ort_allocator, PYORT_OUT OrtKeyValuePairs** out);
  ORT_API2_STATUS(CreateMemoryInfo_V2, const char* name, OrtMemoryInfoDeviceType device_type, uint32_t vendor_id,
      int32_t device_id, OrtDeviceMemoryType mem_type, size_t alignment, OrtAllocatorType allocator_type,
      PYORT_OUT OrtMemoryInfo** out);
  ORT_API_T(OrtDeviceMemoryType, MemoryInfoGetDeviceMemType, const OrtMemoryInfo* ptr);
  ORT_API_T(uint32_t, MemoryInfoGetVendorId, const OrtMemoryInfo* ptr);
  ORT_API2_STATUS(ValueInfo_GetValueProducer, const OrtValueInfo* value_info, PYORT_OUT const OrtNode** producer_node,
      PYORT_OUT PYORT_OPTIONAL size_t* producer_output_index);
  ORT_API2_STATUS(ValueInfo_GetValueNumConsumers, const OrtValueInfo* value_info, PYORT_OUT size_t* num_consumers);
  ORT_API2_STATUS(ValueInfo_GetValueConsumers, const OrtValueInfo* value_info,
      PYORT_OUT PYORT_COUNT(num_consumers) const OrtNode** nodes,
      PYORT_OUT PYORT_COUNT(num_consumers) int64_t* input_indices, size_t num_consumers);
  ORT_API2_STATUS(ValueInfo_GetInitializerValue, const OrtValueInfo* value_info,
      PYORT_OUT PYORT_MAY_GIVE_NULL const OrtValue** initializer_value);
  ORT_API2_STATUS(ValueInfo_GetExternalInitializerInfo, const OrtValueInfo* value_info,
      PYORT_OUT PYORT_MAY_GIVE_NULL OrtExternalInitializerInfo** info);
  ORT_API2_STATUS(ValueInfo_IsRequiredGraphInput, const OrtValueInfo* value_info,
      PYORT_OUT bool* is_required_graph_input);
  ORT_API2_STATUS(ValueInfo_IsOptionalGraphInput, const OrtValueInfo* value_info,
      PYORT_OUT bool* is_optional_graph_input);
  ORT_API2_STATUS(ValueInfo_IsGraphOutput, const OrtValueInfo* value_info, PYORT_OUT bool* is_graph_output);
  ORT_API2_STATUS(ValueInfo_IsConstantInitializer, const OrtValueInfo* value_info,
      PYORT_OUT bool* is_constant_initializer);
  ORT_API2_STATUS(ValueInfo_IsFromOuterScope, const OrtValueInfo* value_info, PYORT_OUT bool* is_from_outer_scope);
  ORT_API2_STATUS(Graph_GetName, const OrtGraph* graph, PYORT_OUT const char** graph_name);
  ORT_API2_STATUS(Graph_GetModelPath, const OrtGraph* graph, PYORT_OUT const ORTCHAR_T** model_path);
  ORT_API2_STATUS(Graph_GetOnnxIRVersion, const OrtGraph* graph, PYORT_OUT int64_t* onnx_ir_version);
  ORT_API2_STATUS(Graph_GetNumOperatorSets, const OrtGraph* graph, PYORT_OUT size_t* num_operator_sets);
  ORT_API2_STATUS(Graph_GetOperatorSets, const OrtGraph* graph,
      PYORT_OUT PYORT_COUNT(num_operator_sets) const char** domains,
      PYORT_OUT PYORT_COUNT(num_operator_sets) int64_t* opset_versions, size_t num_operator_sets);
  ORT_API2_STATUS(Graph_GetNumInputs, const OrtGraph* graph, PYORT_OUT size_t* num_inputs);
  ORT_API2_STATUS(Graph_GetInputs, const OrtGraph* graph, PYORT_OUT PYORT_COUNT(num_inputs) const OrtValueInfo** inputs,
      size_t num_inputs);
  ORT_API2_STATUS(Graph_GetNumOutputs, const OrtGraph* graph, PYORT_OUT size_t* num_outputs);
  ORT_API2_STATUS(Graph_GetOutputs, const OrtGraph* graph,
      PYORT_OUT PYORT_COUNT(num_outputs) const OrtValueInfo** outputs, size_t num_outputs);
  ORT_API2_STATUS(Graph_GetNumInitializers, const OrtGraph* graph, PYORT_OUT size_t* num_initializers);
  ORT_API2_STATUS(Graph_GetInitializers, const OrtGraph* graph,
      PYORT_OUT PYORT_COUNT(num_initializers) const OrtValueInfo** initializers, size_t num_initializers);
  ORT_API2_STATUS(Graph_GetNumNodes, const OrtGraph* graph, PYORT_OUT size_t* num_nodes);
  ORT_API2_STATUS(Graph_GetNodes, const OrtGraph* graph, PYORT_OUT PYORT_COUNT(num_nodes) const OrtNode** nodes,
      size_t num_nodes);
  ORT_API2_STATUS(Graph_GetParentNode, const OrtGraph* graph, PYORT_OUT PYORT_MAY_GIVE_NULL const OrtNode** node);
  ORT_API2_STATUS(Graph_GetGraphView, const OrtGraph* src_graph, PYORT_COUNT(num_nodes) const OrtNode** nodes,
      size_t num_nodes, PYORT_OUT OrtGraph** dst_graph);
  ORT_API2_STATUS(Node_GetId, const OrtNode* node, PYORT_OUT size_t* node_id);
  ORT_API2_STATUS(Node_GetName, const OrtNode* node, PYORT_OUT const char** node_name);
  ORT_API2_STATUS(Node_GetOperatorType, const OrtNode* node, PYORT_OUT const char** operator_type);
  ORT_API2_STATUS(Node_GetDomain, const OrtNode* node, PYORT_OUT const char** domain_name);
  ORT_API2_STATUS(Node_GetSinceVersion, const OrtNode* node, PYORT_OUT int* since_version);
  ORT_API2_STATUS(Node_GetNumInputs, const OrtNode* node, PYORT_OUT size_t* num_inputs);
  ORT_API2_STATUS(Node_GetInputs, const OrtNode* node, PYORT_OUT PYORT_COUNT(num_inputs) const OrtValueInfo** inputs,
      size_t num_inputs);
  ORT_API2_STATUS(Node_GetNumOutputs, const OrtNode* node, PYORT_OUT size_t* num_outputs);
  ORT_API2_STATUS(Node_GetOutputs, const OrtNode* node, PYORT_OUT PYORT_COUNT(num_outputs) const OrtValueInfo** outputs,
      size_t num_outputs);
  ORT_API2_STATUS(Node_GetNumImplicitInputs, const OrtNode* node, PYORT_OUT size_t* num_implicit_inputs);
  ORT_API2_STATUS(Node_GetImplicitInputs, const OrtNode* node,
      PYORT_OUT PYORT_COUNT(num_implicit_inputs) const OrtValueInfo** implicit_inputs, size_t num_implicit_inputs);
  ORT_API2_STATUS(Node_GetNumAttributes, const OrtNode* node, PYORT_OUT size_t* num_attributes);
  ORT_API2_STATUS(Node_GetAttributes, const OrtNode* node,
      PYORT_OUT PYORT_COUNT(num_attributes) const OrtOpAttr** attributes, size_t num_attributes);
  ORT_API2_STATUS(Node_GetAttributeByName, const OrtNode* node, const char* attribute_name,
      PYORT_OUT PYORT_MAY_GIVE_NULL const OrtOpAttr** attribute);
  ORT_API2_STATUS(OpAttr_GetTensorAttributeAsOrtValue, const OrtOpAttr* attribute,
      PYORT_OUT PYORT_MAY_GIVE_NULL OrtValue** attr_tensor);
  ORT_API2_STATUS(OpAttr_GetType, const OrtOpAttr* attribute, PYORT_OUT OrtOpAttrType* type);
  ORT_API2_STATUS(OpAttr_GetName, const OrtOpAttr* attribute, PYORT_OUT const char** name);
  ORT_API2_STATUS(Node_GetNumSubgraphs, const OrtNode* node, PYORT_OUT size_t* num_subgraphs);
  ORT_API2_STATUS(Node_GetSubgraphs, const OrtNode* node,
      PYORT_OUT PYORT_COUNT(num_subgraphs) const OrtGraph** subgraphs, size_t num_subgraphs,
      PYORT_OUT PYORT_OPTIONAL PYORT_COUNT(num_subgraphs) const char** attribute_names);
  ORT_API2_STATUS(Node_GetGraph, const OrtNode* node, PYORT_OUT PYORT_MAY_GIVE_NULL const OrtGraph** graph);
  ORT_API2_STATUS(Node_GetEpName, const OrtNode* node, PYORT_OUT PYORT_MAY_GIVE_NULL const char** out);
  ORT_CLASS_RELEASE(ExternalInitializerInfo);
  ORT_API_T(const ORTCHAR_T*, ExternalInitializerInfo_GetFilePath, const OrtExternalInitializerInfo* info);
  ORT_API_T(int64_t, ExternalInitializerInfo_GetFileOffset, const OrtExternalInitializerInfo* info);
  ORT_API_T(size_t, ExternalInitializerInfo_GetByteSize, const OrtExternalInitializerInfo* info);
  ORT_API_T(const char*, GetRunConfigEntry, const OrtRunOptions* options, const char* config_key);
  ORT_API_T(const OrtMemoryInfo*, EpDevice_MemoryInfo, const OrtEpDevice* ep_device, OrtDeviceMemoryType memory_type);
  /* Borrowed from the environment. */
  ORT_API2_STATUS(CreateSharedAllocator, OrtEnv* env, const OrtEpDevice* ep_device, OrtDeviceMemoryType mem_type,
      OrtAllocatorType allocator_type, PYORT_OPTIONAL const OrtKeyValuePairs* allocator_options,
      PYORT_OUT PYORT_OPTIONAL OrtAllocator** allocator);
  /* Borrowed from the environment. */
  ORT_API2_STATUS(GetSharedAllocator, OrtEnv* env, const OrtMemoryInfo* mem_info,
      PYORT_OUT PYORT_MAY_GIVE_NULL OrtAllocator** allocator);
  ORT_API2_STATUS(ReleaseSharedAllocator, OrtEnv* env, const OrtEpDevice* ep_device, OrtDeviceMemoryType mem_type);
  /* The data ends with the value. */
  ORT_API2_STATUS(GetTensorData, const OrtValue* value, PYORT_OUT PYORT_MAY_GIVE_NULL const void** out);
  ORT_API2_STATUS(GetSessionOptionsConfigEntries, const OrtSessionOptions* options, PYORT_OUT OrtKeyValuePairs** out);
  ORT_API2_STATUS(SessionGetMemoryInfoForInputs, const OrtSession* session,
      PYORT_OUT PYORT_COUNT(num_inputs) const OrtMemoryInfo** inputs_memory_info, size_t num_inputs);
  ORT_API2_STATUS(SessionGetMemoryInfoForOutputs, const OrtSession* session,
      PYORT_OUT PYORT_COUNT(num_outputs) const OrtMemoryInfo** outputs_memory_info, size_t num_outputs);
  ORT_API2_STATUS(SessionGetEpDeviceForInputs, const OrtSession* session,
      PYORT_OUT PYORT_COUNT(num_inputs) const OrtEpDevice** inputs_ep_devices, size_t num_inputs);
  ORT_API2_STATUS(CreateSyncStreamForEpDevice, const OrtEpDevice* ep_device,
      PYORT_OPTIONAL const OrtKeyValuePairs* stream_options, PYORT_OUT OrtSyncStream** stream);
  ORT_API_T(void*, SyncStream_GetHandle, OrtSyncStream* stream);
  ORT_CLASS_RELEASE(SyncStream);
  ORT_API2_STATUS(CopyTensors, const OrtEnv* env, PYORT_COUNT(num_tensors) const OrtValue* const* src_tensors,
      PYORT_COUNT(num_tensors) OrtValue* const* dst_tensors, PYORT_OPTIONAL OrtSyncStream* stream, size_t num_tensors);
  ORT_API2_STATUS(Graph_GetModelMetadata, const OrtGraph* graph, PYORT_OUT OrtModelMetadata** out);
  ORT_API2_STATUS(GetModelCompatibilityForEpDevices, PYORT_COUNT(num_ep_devices) const OrtEpDevice* const* ep_devices,
      size_t num_ep_devices, const char* compatibility_info, PYORT_OUT OrtCompiledModelCompatibility* out_status);
  ORT_API2_STATUS(CreateExternalInitializerInfo, const ORTCHAR_T* filepath, int64_t file_offset, size_t byte_size,
      PYORT_OUT OrtExternalInitializerInfo** out);

  PYORT_SINCE(24)
  ORT_API_T(bool, TensorTypeAndShape_HasShape, const OrtTensorTypeAndShapeInfo* info);
  ORT_API2_STATUS(KernelInfo_GetConfigEntries, const OrtKernelInfo* info, PYORT_OUT OrtKeyValuePairs** out);
  ORT_API2_STATUS(KernelInfo_GetOperatorDomain, const OrtKernelInfo* info,
      PYORT_OUT PYORT_OPTIONAL PYORT_BYTES(*size) char* out, PYORT_INOUT size_t* size);
  ORT_API2_STATUS(KernelInfo_GetOperatorType, const OrtKernelInfo* info,
      PYORT_OUT PYORT_OPTIONAL PYORT_BYTES(*size) char* out, PYORT_INOUT size_t* size);
  ORT_API2_STATUS(KernelInfo_GetOperatorSinceVersion, const OrtKernelInfo* info, PYORT_OUT int* since_version);
  ORT_API_T(const OrtInteropApi*, GetInteropApi, void);
  ORT_API2_STATUS(SessionGetEpDeviceForOutputs, const OrtSession* session,
      PYORT_OUT PYORT_COUNT(num_outputs) const OrtEpDevice** outputs_ep_devices, size_t num_outputs);
  ORT_API2_STATUS(GetNumHardwareDevices, const OrtEnv* env, PYORT_OUT size_t* num_devices);
  ORT_API2_STATUS(GetHardwareDevices, const OrtEnv* env,
      PYORT_OUT PYORT_COUNT(num_devices) const OrtHardwareDevice** devices, size_t num_devices);
  ORT_API2_STATUS(GetHardwareDeviceEpIncompatibilityDetails, const OrtEnv* env, const char* ep_name,
      const OrtHardwareDevice* hw, PYORT_OUT OrtDeviceEpIncompatibilityDetails** details);
  ORT_API2_STATUS(DeviceEpIncompatibilityDetails_GetReasonsBitmask, const OrtDeviceEpIncompatibilityDetails* details,
      PYORT_OUT uint32_t* reasons_bitmask);
  ORT_API2_STATUS(DeviceEpIncompatibilityDetails_GetNotes, const OrtDeviceEpIncompatibilityDetails* details,
      PYORT_OUT PYORT_MAY_GIVE_NULL const char** notes);
  ORT_API2_STATUS(DeviceEpIncompatibilityDetails_GetErrorCode, const OrtDeviceEpIncompatibilityDetails* details,
      PYORT_OUT int32_t* error_code);
  ORT_CLASS_RELEASE(DeviceEpIncompatibilityDetails);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(GetCompatibilityInfoFromModel, const ORTCHAR_T* model_path, const char* ep_type,
      OrtAllocator* allocator, PYORT_OUT PYORT_MAY_GIVE_NULL char** compatibility_info);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(GetCompatibilityInfoFromModelBytes, PYORT_BYTES(model_data_length) const void* model_data,
      size_t model_data_length, const char* ep_type, OrtAllocator* allocator,
      PYORT_OUT PYORT_MAY_GIVE_NULL char** compatibility_info);
  ORT_API2_STATUS(CreateEnvWithOptions, const OrtEnvCreationOptions* options, PYORT_OUT OrtEnv** out);
  ORT_API2_STATUS(Session_GetEpGraphAssignmentInfo, const OrtSession* session,
      PYORT_OUT PYORT_COUNT(*num_ep_subgraphs) const OrtEpAssignedSubgraph* const** ep_subgraphs,
      PYORT_OUT size_t* num_ep_subgraphs);
  ORT_API2_STATUS(EpAssignedSubgraph_GetEpName, const OrtEpAssignedSubgraph* ep_subgraph, PYORT_OUT const char** out);
  ORT_API2_STATUS(EpAssignedSubgraph_GetNodes, const OrtEpAssignedSubgraph* ep_subgraph,
      PYORT_OUT PYORT_COUNT(*num_ep_nodes) const OrtEpAssignedNode* const** ep_nodes, PYORT_OUT size_t* num_ep_nodes);
  ORT_API2_STATUS(EpAssignedNode_GetName, const OrtEpAssignedNode* ep_node, PYORT_OUT const char** out);
  ORT_API2_STATUS(EpAssignedNode_GetDomain, const OrtEpAssignedNode* ep_node, PYORT_OUT const char** out);
  ORT_API2_STATUS(EpAssignedNode_GetOperatorType, const OrtEpAssignedNode* ep_node, PYORT_OUT const char** out);
  ORT_API_T(void, RunOptionsSetSyncStream, OrtRunOptions* options, PYORT_OPTIONAL OrtSyncStream* sync_stream);
  ORT_API2_STATUS(GetTensorElementTypeAndShapeDataReference, const OrtValue* value,
      PYORT_OUT ONNXTensorElementDataType* elem_type,
      PYORT_OUT PYORT_MAY_GIVE_NULL PYORT_COUNT(*shape_data_count) const int64_t** shape_data,
      PYORT_OUT size_t* shape_data_count);

  PYORT_SINCE(25)
  ORT_API2_STATUS(RunOptionsEnableProfiling, OrtRunOptions* options, const ORTCHAR_T* profile_file_prefix);
  ORT_API2_STATUS(RunOptionsDisableProfiling, OrtRunOptions* options);
  /* The result comes from `allocator`: free it there. */
  ORT_API2_STATUS(KernelInfoGetAttributeArray_string, const OrtKernelInfo* info, const char* name,
      OrtAllocator* allocator, PYORT_OUT PYORT_OPTIONAL PYORT_MAY_GIVE_NULL PYORT_COUNT(*size) char*** out,
      PYORT_OUT size_t* size);
  ORT_API2_STATUS(SetPerSessionThreadPoolCallbacks, OrtEnv* env, const OrtThreadPoolCallbacksConfig* config);

  PYORT_SINCE(27)
  ORT_API2_STATUS(GetMemPatternEnabled, const OrtSessionOptions* options, PYORT_OUT int* out);
  ORT_API2_STATUS(GetSessionExecutionMode, const OrtSessionOptions* options, PYORT_OUT ExecutionMode* out);
  ORT_API2_STATUS(SessionReleaseCapturedGraph, OrtSession* session, int graph_annotation_id);

  PYORT_SINCE(28)
  /* NULL for a name that the library does not know. See onnxruntime_experimental_c_api.h. */
  ORT_API_T(OrtExperimentalFnPtr, GetExperimentalFunction, PYORT_OPTIONAL const char* name);
  ORT_API2_STATUS(KernelContext_GetSyncStream, const OrtKernelContext* context,
      PYORT_OUT PYORT_MAY_GIVE_NULL OrtSyncStream** out);

  PYORT_SINCE(29)
  ORT_API2_STATUS(SessionOptionsSetWeightlessSourceModelBuffer, OrtSessionOptions* options,
      PYORT_BYTES(source_model_data_length) const void* source_model_data, size_t source_model_data_length);

  PYORT_SINCE(30)
  ORT_API2_STATUS(KernelContext_GetPreallocatedOutput, const OrtKernelContext* context, size_t output_index,
      PYORT_OUT PYORT_MAY_GIVE_NULL OrtValue** output);

  PYORT_SINCE(31)
  ORT_API2_STATUS(SessionOptionsSetEpContextDataReadFunc, OrtSessionOptions* options,
      PYORT_OPTIONAL OrtReadNamedBufferFunc read_func, PYORT_OPTIONAL void* state);
  ORT_API_T(const OrtModelPackageApi*, GetModelPackageApi, void);

  PYORT_SINCE(32)
  ORT_API2_STATUS(EpDevice_GetMemoryCapacity, const OrtEpDevice* ep_device, OrtDeviceMemoryType memory_type,
      PYORT_OUT PYORT_OPTIONAL uint64_t* total_bytes, PYORT_OUT PYORT_OPTIONAL uint64_t* available_bytes);
