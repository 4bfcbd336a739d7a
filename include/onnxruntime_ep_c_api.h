/* What an execution provider plugin implements, and the table that it calls. onnxruntime_c_api.h has the conventions.
 * A struct here belongs to the plugin, and ends after the members of the version that it declares. */
#pragma once

#include "onnxruntime_c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

PYORT_CALLBACK(OrtStatus*, OrtKernelCreateFunc, PYORT_OPTIONAL void* kernel_create_func_state,
    const OrtKernelInfo* info, PYORT_OUT PYORT_MAY_GIVE_NULL OrtKernelImpl** kernel_out);
PYORT_CALLBACK(OrtStatus*, CreateEpApiFactoriesFn, const char* registered_name, const OrtApiBase* ort_api_base,
    const OrtLogger* default_logger, PYORT_INOUT PYORT_COUNT(max_factories) OrtEpFactory** factories,
    size_t max_factories, PYORT_OUT size_t* num_factories);
PYORT_CALLBACK(OrtStatus*, ReleaseEpApiFactoryFn, OrtEpFactory* factory);

struct OrtExternalMemoryHandle {
  PYORT_SINCE(24)
  uint32_t version;
  const OrtEpDevice* ep_device;
  OrtExternalMemoryDescriptor descriptor;
  PYORT_FUNCTION(void, Release, OrtExternalMemoryHandle* handle);
};

struct OrtExternalSemaphoreHandle {
  PYORT_SINCE(24)
  uint32_t version;
  const OrtEpDevice* ep_device;
  OrtExternalSemaphoreDescriptor descriptor;
  PYORT_FUNCTION(void, Release, OrtExternalSemaphoreHandle* handle);
};

struct OrtDataTransferImpl {
  PYORT_SINCE(23)
  uint32_t ort_version_supported;
  PYORT_FUNCTION(void, Release, OrtDataTransferImpl* this_ptr);
  PYORT_FUNCTION(bool, CanCopy, const OrtDataTransferImpl* this_ptr, const OrtMemoryDevice* src_memory_device,
      const OrtMemoryDevice* dst_memory_device);
  PYORT_FUNCTION(OrtStatus*, CopyTensors, OrtDataTransferImpl* this_ptr,
      PYORT_COUNT(num_tensors) const OrtValue** src_tensors, PYORT_COUNT(num_tensors) OrtValue** dst_tensors,
      PYORT_OPTIONAL PYORT_COUNT(num_tensors) OrtSyncStream** streams, size_t num_tensors);
};

struct OrtSyncNotificationImpl {
  PYORT_SINCE(23)
  uint32_t ort_version_supported;
  PYORT_FUNCTION(void, Release, OrtSyncNotificationImpl* this_ptr);
  PYORT_FUNCTION(OrtStatus*, Activate, OrtSyncNotificationImpl* this_ptr);
  PYORT_FUNCTION(OrtStatus*, WaitOnDevice, OrtSyncNotificationImpl* this_ptr, OrtSyncStream* consumer_stream);
  PYORT_FUNCTION(OrtStatus*, WaitOnHost, OrtSyncNotificationImpl* this_ptr);
};

struct OrtSyncStreamImpl {
  PYORT_SINCE(23)
  uint32_t ort_version_supported;
  PYORT_FUNCTION(void, Release, OrtSyncStreamImpl* this_ptr);
  PYORT_FUNCTION(void*, GetHandle, OrtSyncStreamImpl* this_ptr);
  PYORT_FUNCTION(OrtStatus*, CreateNotification, OrtSyncStreamImpl* this_ptr,
      PYORT_OUT OrtSyncNotificationImpl** notification);
  PYORT_FUNCTION(OrtStatus*, Flush, OrtSyncStreamImpl* this_ptr);
  PYORT_FUNCTION(OrtStatus*, OnSessionRunEnd, OrtSyncStreamImpl* this_ptr);
};

struct OrtExternalResourceImporterImpl {
  PYORT_SINCE(24)
  uint32_t ort_version_supported;
  PYORT_FUNCTION(bool, CanImportMemory, const OrtExternalResourceImporterImpl* this_ptr,
      OrtExternalMemoryHandleType handle_type);
  PYORT_FUNCTION(OrtStatus*, ImportMemory, OrtExternalResourceImporterImpl* this_ptr,
      const OrtExternalMemoryDescriptor* desc, PYORT_OUT OrtExternalMemoryHandle** out_handle);
  PYORT_FUNCTION(void, ReleaseMemory, OrtExternalResourceImporterImpl* this_ptr, OrtExternalMemoryHandle* handle);
  PYORT_FUNCTION(OrtStatus*, CreateTensorFromMemory, OrtExternalResourceImporterImpl* this_ptr,
      const OrtExternalMemoryHandle* mem_handle, const OrtExternalTensorDescriptor* tensor_desc,
      PYORT_OUT OrtValue** out_tensor);
  PYORT_FUNCTION(bool, CanImportSemaphore, const OrtExternalResourceImporterImpl* this_ptr,
      OrtExternalSemaphoreType type);
  PYORT_FUNCTION(OrtStatus*, ImportSemaphore, OrtExternalResourceImporterImpl* this_ptr,
      const OrtExternalSemaphoreDescriptor* desc, PYORT_OUT OrtExternalSemaphoreHandle** out_handle);
  PYORT_FUNCTION(void, ReleaseSemaphore, OrtExternalResourceImporterImpl* this_ptr, OrtExternalSemaphoreHandle* handle);
  PYORT_FUNCTION(OrtStatus*, WaitSemaphore, OrtExternalResourceImporterImpl* this_ptr,
      OrtExternalSemaphoreHandle* handle, OrtSyncStream* stream, uint64_t value);
  PYORT_FUNCTION(OrtStatus*, SignalSemaphore, OrtExternalResourceImporterImpl* this_ptr,
      OrtExternalSemaphoreHandle* handle, OrtSyncStream* stream, uint64_t value);
  PYORT_FUNCTION(void, Release, OrtExternalResourceImporterImpl* this_ptr);
};

struct OrtEpProfilerImpl {
  PYORT_SINCE(25)
  uint32_t ort_version_supported;
  PYORT_FUNCTION(void, Release, OrtEpProfilerImpl* this_ptr);
  PYORT_FUNCTION(OrtStatus*, StartProfiling, OrtEpProfilerImpl* this_ptr, int64_t ep_profiling_start_offset_ns);
  PYORT_FUNCTION(OrtStatus*, StartEvent, OrtEpProfilerImpl* this_ptr, uint64_t ort_event_correlation_id);
  PYORT_FUNCTION(OrtStatus*, StopEvent, OrtEpProfilerImpl* this_ptr, uint64_t ort_event_correlation_id,
      const OrtProfilingEvent* ort_event);
  PYORT_FUNCTION(OrtStatus*, EndProfiling, OrtEpProfilerImpl* this_ptr, OrtProfilingEventsContainer* events_container);
};

struct OrtNodeFusionOptions {
  PYORT_SINCE(23)
  uint32_t ort_version_supported;
  bool drop_constant_initializers;
};

struct OrtNodeComputeInfo {
  PYORT_SINCE(23)
  uint32_t ort_version_supported;
  PYORT_FUNCTION(OrtStatus*, CreateState, OrtNodeComputeInfo* this_ptr, OrtNodeComputeContext* compute_context,
      PYORT_OUT void** compute_state);
  PYORT_FUNCTION(OrtStatus*, Compute, OrtNodeComputeInfo* this_ptr, void* compute_state,
      OrtKernelContext* kernel_context);
  PYORT_FUNCTION(void, ReleaseState, OrtNodeComputeInfo* this_ptr, PYORT_OPTIONAL PYORT_FREES void* compute_state);
};

struct OrtKernelImpl {
  PYORT_SINCE(24)
  uint32_t ort_version_supported;
  uint32_t flags;
  PYORT_FUNCTION(OrtStatus*, Compute, OrtKernelImpl* this_ptr, OrtKernelContext* context);
  PYORT_FUNCTION(void, Release, OrtKernelImpl* this_ptr);
  PYORT_FUNCTION(OrtStatus*, PrePackWeight, OrtKernelImpl* this_ptr, const OrtValue* tensor, int input_index,
      OrtAllocator* allocator, PYORT_OPTIONAL OrtSharedPrePackedWeightCache* prepacked_weight_cache,
      PYORT_OUT bool* is_packed);
  PYORT_FUNCTION(OrtStatus*, SetSharedPrePackedWeight, OrtKernelImpl* this_ptr,
      PYORT_COUNT(num_buffers) const void* const* buffer_data_ptrs,
      PYORT_COUNT(num_buffers) const size_t* buffer_data_sizes, size_t num_buffers, int input_index);
};

struct OrtLoopKernelHelper {
  PYORT_SINCE(24)
  uint32_t ort_version_supported;
  PYORT_FUNCTION(void, Release, OrtLoopKernelHelper* this_ptr);
  PYORT_FUNCTION(OrtStatus*, ConcatOutput, OrtLoopKernelHelper* this_ptr, PYORT_OPTIONAL void* stream_handle,
      PYORT_COUNT(num_per_iteration_outputs) const OrtValue* const* per_iteration_outputs,
      size_t num_per_iteration_outputs, PYORT_OUT PYORT_BYTES(output_size_in_bytes) void* output,
      size_t output_size_in_bytes);
};

struct OrtScanKernelHelper {
  PYORT_SINCE(24)
  uint32_t ort_version_supported;
  PYORT_FUNCTION(void, Release, OrtScanKernelHelper* this_ptr);
  PYORT_FUNCTION(OrtStatus*, Transpose, OrtScanKernelHelper* this_ptr,
      PYORT_COUNT(num_permutation_elems) const size_t* permutation, size_t num_permutation_elems, const OrtValue* input,
      PYORT_OPTIONAL OrtSyncStream* stream, OrtValue* output);
};

struct OrtResourceCount {
#ifdef __cplusplus
  OrtResourceCount() noexcept { memset(static_cast<void*>(this), 0, sizeof *this); }
  static OrtResourceCount None() noexcept { return OrtResourceCount(); }
  static OrtResourceCount FromTotalBytes(uint64_t bytes) noexcept {
    OrtResourceCount count;
    count.kind = OrtResourceCountKind_TotalBytes;
    count.value.total_bytes = bytes;
    return count;
  }
  uint64_t AsTotalBytes() const noexcept { return value.total_bytes; }
#endif
  uint32_t kind;
  uint32_t reserved;
  union {
    uint64_t total_bytes;
    uint64_t reserved_words[6];
  } value;
};

struct OrtEp {
  PYORT_SINCE(22)
  uint32_t ort_version_supported;
  PYORT_FUNCTION(const char*, GetName, const OrtEp* this_ptr);
  PYORT_SINCE(23)
  PYORT_FUNCTION(OrtStatus*, GetCapability, OrtEp* this_ptr, const OrtGraph* graph,
      OrtEpGraphSupportInfo* graph_support_info);
  PYORT_FUNCTION(OrtStatus*, Compile, OrtEp* this_ptr, PYORT_COUNT(count) const OrtGraph** graphs,
      PYORT_COUNT(count) const OrtNode** fused_nodes, size_t count,
      PYORT_OUT PYORT_COUNT(count) OrtNodeComputeInfo** node_compute_infos,
      PYORT_OUT PYORT_COUNT(count) OrtNode** ep_context_nodes);
  PYORT_FUNCTION(void, ReleaseNodeComputeInfos, OrtEp* this_ptr,
      PYORT_INOUT PYORT_COUNT(num_node_compute_infos) OrtNodeComputeInfo** node_compute_infos,
      size_t num_node_compute_infos);
  PYORT_FUNCTION(OrtStatus*, GetPreferredDataLayout, OrtEp* this_ptr, PYORT_OUT OrtEpDataLayout* preferred_data_layout);
  PYORT_FUNCTION(OrtStatus*, ShouldConvertDataLayoutForOp, OrtEp* this_ptr, const char* domain, const char* op_type,
      OrtEpDataLayout target_data_layout, PYORT_OUT int* should_convert);
  PYORT_FUNCTION(OrtStatus*, SetDynamicOptions, OrtEp* this_ptr,
      PYORT_COUNT(num_options) const char* const* option_keys,
      PYORT_COUNT(num_options) const char* const* option_values, size_t num_options);
  PYORT_FUNCTION(OrtStatus*, OnRunStart, OrtEp* this_ptr, const OrtRunOptions* run_options);
  PYORT_FUNCTION(OrtStatus*, OnRunEnd, OrtEp* this_ptr, const OrtRunOptions* run_options, bool sync_stream);
  PYORT_FUNCTION(OrtStatus*, CreateAllocator, OrtEp* this_ptr, PYORT_OPTIONAL const OrtMemoryInfo* memory_info,
      PYORT_OUT PYORT_MAY_GIVE_NULL OrtAllocator** allocator);
  PYORT_FUNCTION(OrtStatus*, CreateSyncStreamForDevice, OrtEp* this_ptr, const OrtMemoryDevice* memory_device,
      PYORT_OUT PYORT_MAY_GIVE_NULL OrtSyncStreamImpl** stream);
  PYORT_FUNCTION(const char*, GetCompiledModelCompatibilityInfo, OrtEp* this_ptr, const OrtGraph* graph);
  PYORT_SINCE(24)
  PYORT_FUNCTION(OrtStatus*, GetKernelRegistry, OrtEp* this_ptr,
      PYORT_OUT PYORT_MAY_GIVE_NULL const OrtKernelRegistry** kernel_registry);
  PYORT_FUNCTION(OrtStatus*, IsConcurrentRunSupported, OrtEp* this_ptr, PYORT_OUT bool* is_supported);
  PYORT_SINCE(25)
  PYORT_FUNCTION(OrtStatus*, Sync, OrtEp* this_ptr);
  PYORT_FUNCTION(OrtStatus*, CreateProfiler, OrtEp* this_ptr,
      PYORT_OUT PYORT_MAY_GIVE_NULL OrtEpProfilerImpl** profiler);
  PYORT_SINCE(26)
  PYORT_FUNCTION(bool, IsGraphCaptureEnabled, const OrtEp* this_ptr);
  PYORT_FUNCTION(bool, IsGraphCaptured, const OrtEp* this_ptr, int graph_annotation_id);
  PYORT_FUNCTION(OrtStatus*, ReplayGraph, OrtEp* this_ptr, int graph_annotation_id);
  PYORT_FUNCTION(OrtGraphCaptureNodeAssignmentPolicy, GetGraphCaptureNodeAssignmentPolicy, const OrtEp* this_ptr);
  PYORT_FUNCTION(OrtStatus*, GetAvailableResource, const OrtEp* this_ptr, PYORT_OUT OrtResourceCount* available);
  PYORT_SINCE(27)
  PYORT_FUNCTION(OrtStatus*, OnSessionInitializationEnd, OrtEp* this_ptr);
  PYORT_FUNCTION(OrtStatus*, GetDefaultMemoryDevice, const OrtEp* this_ptr,
      PYORT_OUT PYORT_MAY_GIVE_NULL const OrtMemoryDevice** device);
  PYORT_FUNCTION(OrtStatus*, ReleaseCapturedGraph, OrtEp* this_ptr, int graph_annotation_id);
  PYORT_SINCE(29)
  PYORT_FUNCTION(OrtStatus*, GetWeightlessSupport, const OrtEp* this_ptr, PYORT_OUT OrtWeightlessSupport* support);
  PYORT_SINCE(31)
  PYORT_FUNCTION(OrtStatus*, GetEpContextDataCallbackSupport, const OrtEp* this_ptr,
      PYORT_OUT uint32_t* supported_flags);
};

struct OrtEpFactory {
  PYORT_SINCE(22)
  uint32_t ort_version_supported;
  PYORT_FUNCTION(const char*, GetName, const OrtEpFactory* this_ptr);
  PYORT_FUNCTION(const char*, GetVendor, const OrtEpFactory* this_ptr);
  PYORT_FUNCTION(OrtStatus*, GetSupportedDevices, OrtEpFactory* this_ptr,
      PYORT_COUNT(num_devices) const OrtHardwareDevice* const* devices, size_t num_devices,
      PYORT_INOUT PYORT_COUNT(max_ep_devices) OrtEpDevice** ep_devices, size_t max_ep_devices,
      PYORT_OUT size_t* num_ep_devices);
  PYORT_FUNCTION(OrtStatus*, CreateEp, OrtEpFactory* this_ptr,
      PYORT_COUNT(num_devices) const OrtHardwareDevice* const* devices,
      PYORT_COUNT(num_devices) const OrtKeyValuePairs* const* ep_metadata_pairs, size_t num_devices,
      const OrtSessionOptions* session_options, const OrtLogger* logger, PYORT_OUT OrtEp** ep);
  PYORT_FUNCTION(void, ReleaseEp, OrtEpFactory* this_ptr, OrtEp* ep);
  PYORT_SINCE(23)
  PYORT_FUNCTION(uint32_t, GetVendorId, const OrtEpFactory* this_ptr);
  PYORT_FUNCTION(const char*, GetVersion, const OrtEpFactory* this_ptr);
  PYORT_FUNCTION(OrtStatus*, ValidateCompiledModelCompatibilityInfo, OrtEpFactory* this_ptr,
      PYORT_COUNT(num_devices) const OrtHardwareDevice* const* devices, size_t num_devices,
      const char* compatibility_info, PYORT_OUT OrtCompiledModelCompatibility* model_compatibility);
  PYORT_FUNCTION(OrtStatus*, CreateAllocator, OrtEpFactory* this_ptr, PYORT_OPTIONAL const OrtMemoryInfo* memory_info,
      PYORT_OPTIONAL const OrtKeyValuePairs* allocator_options, PYORT_OUT PYORT_MAY_GIVE_NULL OrtAllocator** allocator);
  PYORT_FUNCTION(void, ReleaseAllocator, OrtEpFactory* this_ptr, OrtAllocator* allocator);
  PYORT_FUNCTION(OrtStatus*, CreateDataTransfer, OrtEpFactory* this_ptr,
      PYORT_OUT PYORT_MAY_GIVE_NULL OrtDataTransferImpl** data_transfer);
  PYORT_FUNCTION(bool, IsStreamAware, const OrtEpFactory* this_ptr);
  PYORT_FUNCTION(OrtStatus*, CreateSyncStreamForDevice, OrtEpFactory* this_ptr, const OrtMemoryDevice* memory_device,
      PYORT_OPTIONAL const OrtKeyValuePairs* stream_options, PYORT_OUT PYORT_MAY_GIVE_NULL OrtSyncStreamImpl** stream);
  PYORT_SINCE(24)
  PYORT_FUNCTION(OrtStatus*, GetHardwareDeviceIncompatibilityDetails, OrtEpFactory* this_ptr,
      const OrtHardwareDevice* hw, OrtDeviceEpIncompatibilityDetails* details);
  PYORT_FUNCTION(OrtStatus*, CreateExternalResourceImporterForDevice, OrtEpFactory* this_ptr,
      const OrtEpDevice* ep_device, PYORT_OUT PYORT_MAY_GIVE_NULL OrtExternalResourceImporterImpl** out_importer);
  PYORT_FUNCTION(OrtStatus*, GetNumCustomOpDomains, OrtEpFactory* this_ptr, PYORT_OUT size_t* num_domains);
  PYORT_FUNCTION(OrtStatus*, GetCustomOpDomains, OrtEpFactory* this_ptr,
      PYORT_OUT PYORT_COUNT(num_domains) OrtCustomOpDomain** domains, size_t num_domains);
  PYORT_SINCE(25)
  PYORT_FUNCTION(OrtStatus*, InitGraphicsInterop, OrtEpFactory* this_ptr, const OrtEpDevice* ep_device,
      const OrtGraphicsInteropConfig* config);
  PYORT_FUNCTION(OrtStatus*, DeinitGraphicsInterop, OrtEpFactory* this_ptr, const OrtEpDevice* ep_device);
  PYORT_SINCE(28)
  PYORT_FUNCTION(OrtStatus*, SelectBestModelCandidate, OrtEpFactory* this_ptr, const OrtHardwareDevice* device,
      PYORT_COUNT(num_candidates) const OrtKeyValuePairs* const* candidates, size_t num_candidates,
      PYORT_OPTIONAL const OrtSessionOptions* session_options, PYORT_OUT size_t* selected_index);
  PYORT_SINCE(32)
  PYORT_FUNCTION(OrtStatus*, GetDeviceMemoryCapacity, OrtEpFactory* this_ptr, const OrtEpDevice* ep_device,
      OrtDeviceMemoryType memory_type, PYORT_OUT PYORT_OPTIONAL uint64_t* total_bytes,
      PYORT_OUT PYORT_OPTIONAL uint64_t* available_bytes);
};

/* From OrtApi.GetEpApi. */
struct OrtEpApi {
  PYORT_SINCE(22)
  ORT_API2_STATUS(CreateEpDevice, OrtEpFactory* ep_factory, const OrtHardwareDevice* hardware_device,
      PYORT_OPTIONAL const OrtKeyValuePairs* ep_metadata, PYORT_OPTIONAL const OrtKeyValuePairs* ep_options,
      PYORT_OUT OrtEpDevice** ep_device);
  ORT_CLASS_RELEASE(EpDevice);

  PYORT_SINCE(23)
  ORT_API2_STATUS(EpGraphSupportInfo_AddNodesToFuse, OrtEpGraphSupportInfo* graph_support_info,
      PYORT_COUNT(num_nodes) const OrtNode* const* nodes, size_t num_nodes,
      PYORT_OPTIONAL const OrtNodeFusionOptions* node_fusion_options);
  ORT_API2_STATUS(EpGraphSupportInfo_AddSingleNode, OrtEpGraphSupportInfo* graph_support_info, const OrtNode* node);
  ORT_API_T(const char*, NodeComputeContext_NodeName, const OrtNodeComputeContext* context);
  ORT_API2_STATUS(EpDevice_AddAllocatorInfo, OrtEpDevice* ep_device, const OrtMemoryInfo* allocator_memory_info);
  ORT_API_T(const OrtMemoryDevice*, MemoryInfo_GetMemoryDevice, const OrtMemoryInfo* memory_info);
  ORT_API_T(const OrtMemoryDevice*, Value_GetMemoryDevice, const OrtValue* value);
  ORT_API_T(bool, MemoryDevice_AreEqual, const OrtMemoryDevice* a, const OrtMemoryDevice* b);
  ORT_API_T(OrtMemoryInfoDeviceType, MemoryDevice_GetDeviceType, const OrtMemoryDevice* memory_device);
  ORT_API_T(OrtDeviceMemoryType, MemoryDevice_GetMemoryType, const OrtMemoryDevice* memory_device);
  ORT_API_T(uint32_t, MemoryDevice_GetVendorId, const OrtMemoryDevice* memory_device);
  ORT_API_T(uint32_t, MemoryDevice_GetDeviceId, const OrtMemoryDevice* memory_device);
  ORT_API_T(const OrtSyncStreamImpl*, SyncStream_GetImpl, const OrtSyncStream* stream);
  ORT_API_T(uint64_t, SyncStream_GetSyncId, const OrtSyncStream* stream);
  ORT_API_T(uint64_t, GetSyncIdForLastWaitOnSyncStream, const OrtSyncStream* producer_stream,
      const OrtSyncStream* consumer_stream);

  PYORT_SINCE(24)
  ORT_API2_STATUS(CreateHardwareDevice, OrtHardwareDeviceType type, uint32_t vendor_id, uint32_t device_id,
      const char* vendor_name, PYORT_OPTIONAL const OrtKeyValuePairs* metadata,
      PYORT_OUT OrtHardwareDevice** hardware_device);
  ORT_CLASS_RELEASE(HardwareDevice);
  ORT_API2_STATUS(CreateKernelRegistry, PYORT_OUT OrtKernelRegistry** kernel_registry);
  ORT_CLASS_RELEASE(KernelRegistry);
  ORT_API2_STATUS(KernelRegistry_AddKernel, OrtKernelRegistry* kernel_registry, const OrtKernelDef* kernel_def,
      OrtKernelCreateFunc kernel_create_func, PYORT_OPTIONAL void* kernel_create_func_state);
  ORT_API2_STATUS(CreateKernelDefBuilder, PYORT_OUT OrtKernelDefBuilder** kernel_def_builder_out);
  ORT_CLASS_RELEASE(KernelDefBuilder);
  ORT_API2_STATUS(KernelDefBuilder_SetOperatorType, OrtKernelDefBuilder* kernel_def_builder, const char* op_type);
  ORT_API2_STATUS(KernelDefBuilder_SetDomain, OrtKernelDefBuilder* kernel_def_builder, const char* domain);
  ORT_API2_STATUS(KernelDefBuilder_SetSinceVersion, OrtKernelDefBuilder* kernel_def_builder, int since_version_start,
      int since_version_end);
  ORT_API2_STATUS(KernelDefBuilder_SetExecutionProvider, OrtKernelDefBuilder* kernel_def_builder, const char* ep_name);
  ORT_API2_STATUS(KernelDefBuilder_SetInputMemType, OrtKernelDefBuilder* kernel_def_builder, size_t input_index,
      OrtMemType mem_type);
  ORT_API2_STATUS(KernelDefBuilder_SetOutputMemType, OrtKernelDefBuilder* kernel_def_builder, size_t output_index,
      OrtMemType mem_type);
  ORT_API2_STATUS(KernelDefBuilder_AddTypeConstraint, OrtKernelDefBuilder* kernel_def_builder, const char* arg_name,
      PYORT_COUNT(num_types) const OrtDataType* const* types, size_t num_types);
  ORT_API2_STATUS(KernelDefBuilder_AddInputOutputAliases, OrtKernelDefBuilder* kernel_def_builder,
      PYORT_COUNT(num_io_indices) const int* input_indices, PYORT_COUNT(num_io_indices) const int* output_indices,
      size_t num_io_indices);
  ORT_API2_STATUS(KernelDefBuilder_AddInputOutputMutableAliases, OrtKernelDefBuilder* kernel_def_builder,
      PYORT_COUNT(num_io_indices) const int* input_indices, PYORT_COUNT(num_io_indices) const int* output_indices,
      size_t num_io_indices);
  ORT_API2_STATUS(KernelDefBuilder_Build, OrtKernelDefBuilder* kernel_def_builder,
      PYORT_OUT OrtKernelDef** kernel_def_out);
  ORT_CLASS_RELEASE(KernelDef);
  ORT_API_T(const char*, KernelDef_GetOperatorType, const OrtKernelDef* kernel_def);
  ORT_API_T(const char*, KernelDef_GetDomain, const OrtKernelDef* kernel_def);
  ORT_API2_STATUS(KernelDef_GetSinceVersion, const OrtKernelDef* kernel_def, PYORT_OUT int* start_version,
      PYORT_OUT int* end_version);
  ORT_API_T(const char*, KernelDef_GetExecutionProvider, const OrtKernelDef* kernel_def);
  ORT_API2_STATUS(KernelDef_GetInputMemType, const OrtKernelDef* kernel_def, size_t input_index,
      PYORT_OUT OrtMemType* mem_type);
  ORT_API2_STATUS(KernelDef_GetOutputMemType, const OrtKernelDef* kernel_def, size_t output_index,
      PYORT_OUT OrtMemType* mem_type);
  ORT_API2_STATUS(GetTensorDataType, ONNXTensorElementDataType elem_type, PYORT_OUT const OrtDataType** out);
  ORT_API2_STATUS(EpGraphSupportInfo_LookUpKernel, OrtEpGraphSupportInfo* graph_support_info, const OrtNode* node,
      PYORT_OUT PYORT_MAY_GIVE_NULL const OrtKernelDef** out_kernel_def);
  ORT_API2_STATUS(SharedPrePackedWeightCache_StoreWeightData, OrtSharedPrePackedWeightCache* prepacked_weight_cache,
      PYORT_COUNT(num_buffers) void** buffer_data_ptrs, PYORT_COUNT(num_buffers) size_t* buffer_data_sizes,
      size_t num_buffers);
  ORT_API2_STATUS(KernelInfo_GetEp, const OrtKernelInfo* info, PYORT_OUT const OrtEp** ep);
  ORT_API2_STATUS(DeviceEpIncompatibilityDetails_SetDetails, OrtDeviceEpIncompatibilityDetails* details,
      uint32_t reasons_bitmask, int32_t error_code, PYORT_OPTIONAL const char* notes);
  ORT_API2_STATUS(CreateIfKernel, const OrtKernelInfo* kernel_info, PYORT_OUT OrtKernelImpl** kernel_out);
  ORT_API2_STATUS(CreateLoopKernel, const OrtKernelInfo* kernel_info, OrtLoopKernelHelper* helper,
      PYORT_OUT OrtKernelImpl** kernel_out);
  ORT_API2_STATUS(CreateScanKernel, const OrtKernelInfo* kernel_info, OrtScanKernelHelper* helper,
      PYORT_OUT OrtKernelImpl** kernel_out);
  ORT_CLASS_RELEASE(KernelImpl);
  ORT_API2_STATUS(GetEnvConfigEntries, PYORT_OUT OrtKeyValuePairs** config_entries);

  PYORT_SINCE(25)
  ORT_API2_STATUS(GetOpSchema, const char* name, int max_inclusive_version, const char* domain,
      PYORT_OUT PYORT_MAY_GIVE_NULL OrtOpSchema** out_schema);
  ORT_CLASS_RELEASE(OpSchema);
  ORT_API2_STATUS(OpSchema_GetSinceVersion, const OrtOpSchema* schema, PYORT_OUT int* out);
  ORT_API2_STATUS(OpSchema_GetNumInputs, const OrtOpSchema* schema, PYORT_OUT size_t* out);
  ORT_API2_STATUS(OpSchema_GetInputName, const OrtOpSchema* schema, size_t index, PYORT_OUT const char** out);
  ORT_API2_STATUS(OpSchema_GetInputTypeConstraint, const OrtOpSchema* schema, size_t index,
      PYORT_OUT PYORT_MAY_GIVE_NULL const OrtOpSchemaTypeConstraint** out);
  ORT_API2_STATUS(OpSchema_GetNumOutputs, const OrtOpSchema* schema, PYORT_OUT size_t* out);
  ORT_API2_STATUS(OpSchema_GetOutputName, const OrtOpSchema* schema, size_t index, PYORT_OUT const char** out);
  ORT_API2_STATUS(OpSchema_GetOutputTypeConstraint, const OrtOpSchema* schema, size_t index,
      PYORT_OUT PYORT_MAY_GIVE_NULL const OrtOpSchemaTypeConstraint** out);
  ORT_API2_STATUS(OpSchema_GetTypeConstraintCount, const OrtOpSchema* schema, PYORT_OUT size_t* out);
  ORT_API2_STATUS(OpSchema_GetTypeConstraint, const OrtOpSchema* schema, size_t index,
      PYORT_OUT const OrtOpSchemaTypeConstraint** out);
  ORT_API2_STATUS(OpSchemaTypeConstraint_GetTypeParamName, const OrtOpSchemaTypeConstraint* type_constraint,
      PYORT_OUT const char** out);
  ORT_API2_STATUS(OpSchemaTypeConstraint_GetAllowedTypes, const OrtOpSchemaTypeConstraint* type_constraint,
      PYORT_OUT PYORT_COUNT(*num_types) const char* const** out_types, PYORT_OUT size_t* num_types);
  ORT_API2_STATUS(OpSchemaTypeConstraint_GetInputIndices, const OrtOpSchemaTypeConstraint* type_constraint,
      PYORT_OUT PYORT_COUNT(*count) const size_t** out_indices, PYORT_OUT size_t* count);
  ORT_API2_STATUS(OpSchemaTypeConstraint_GetOutputIndices, const OrtOpSchemaTypeConstraint* type_constraint,
      PYORT_OUT PYORT_COUNT(*count) const size_t** out_indices, PYORT_OUT size_t* count);
  ORT_API2_STATUS(CreateProfilingEvent, OrtProfilingEventCategory category, int32_t process_id, int32_t thread_id,
      const char* event_name, int64_t timestamp_us, int64_t duration_us,
      PYORT_OPTIONAL PYORT_COUNT(num_args) const char* const* arg_keys,
      PYORT_OPTIONAL PYORT_COUNT(num_args) const char* const* arg_values, size_t num_args,
      PYORT_OUT OrtProfilingEvent** out);
  ORT_CLASS_RELEASE(ProfilingEvent);
  ORT_API2_STATUS(ProfilingEvent_GetCategory, const OrtProfilingEvent* event, PYORT_OUT OrtProfilingEventCategory* out);
  ORT_API2_STATUS(ProfilingEvent_GetName, const OrtProfilingEvent* event, PYORT_OUT const char** out);
  ORT_API2_STATUS(ProfilingEvent_GetTimestampUs, const OrtProfilingEvent* event, PYORT_OUT int64_t* out);
  ORT_API2_STATUS(ProfilingEvent_GetDurationUs, const OrtProfilingEvent* event, PYORT_OUT int64_t* out);
  ORT_API2_STATUS(ProfilingEvent_GetArgValue, const OrtProfilingEvent* event, const char* key,
      PYORT_OUT PYORT_MAY_GIVE_NULL const char** out);
  ORT_API2_STATUS(ProfilingEventsContainer_AddEvents, OrtProfilingEventsContainer* events_container,
      PYORT_COUNT(num_events) const OrtProfilingEvent* const* events, size_t num_events);

  PYORT_SINCE(29)
  ORT_API2_STATUS(SessionOptionsGetWeightlessSourceModelBuffer, const OrtSessionOptions* session_options,
      PYORT_OUT PYORT_MAY_GIVE_NULL PYORT_BYTES(*source_model_data_length) const void** source_model_data,
      PYORT_OUT size_t* source_model_data_length);

  PYORT_SINCE(31)
  ORT_API2_STATUS(SessionOptionsGetEpContextConfig, const OrtSessionOptions* session_options,
      PYORT_OUT OrtEpContextConfig** config);
  ORT_CLASS_RELEASE(EpContextConfig);
  ORT_API2_STATUS(EpContextConfigGetEpContextDataReadFunc, const OrtEpContextConfig* config,
      PYORT_OUT PYORT_MAY_GIVE_NULL OrtReadNamedBufferFunc* read_func, PYORT_OUT PYORT_MAY_GIVE_NULL void** state);
  ORT_API2_STATUS(EpContextConfigGetEpContextDataWriteFunc, const OrtEpContextConfig* config,
      PYORT_OUT PYORT_MAY_GIVE_NULL OrtWriteNamedBufferFunc* write_func, PYORT_OUT PYORT_MAY_GIVE_NULL void** state);
};

#ifdef __cplusplus
}
#endif
