/* Handles, callbacks and the structs that callers fill in. Include onnxruntime_c_api.h, not this file. */
#pragma once

/* Opaque handles. */
ORT_RUNTIME_CLASS(Env);
ORT_RUNTIME_CLASS(Status);
ORT_RUNTIME_CLASS(MemoryInfo);
ORT_RUNTIME_CLASS(IoBinding);
ORT_RUNTIME_CLASS(Session);
ORT_RUNTIME_CLASS(Value);
ORT_RUNTIME_CLASS(RunOptions);
ORT_RUNTIME_CLASS(TypeInfo);
ORT_RUNTIME_CLASS(TensorTypeAndShapeInfo);
ORT_RUNTIME_CLASS(MapTypeInfo);
ORT_RUNTIME_CLASS(SequenceTypeInfo);
ORT_RUNTIME_CLASS(OptionalTypeInfo);
ORT_RUNTIME_CLASS(SessionOptions);
ORT_RUNTIME_CLASS(CustomOpDomain);
ORT_RUNTIME_CLASS(ModelMetadata);
ORT_RUNTIME_CLASS(ThreadPoolParams);
ORT_RUNTIME_CLASS(ThreadingOptions);
ORT_RUNTIME_CLASS(ArenaCfg);
ORT_RUNTIME_CLASS(PrepackedWeightsContainer);
ORT_RUNTIME_CLASS(TensorRTProviderOptionsV2);
ORT_RUNTIME_CLASS(NvTensorRtRtxProviderOptions);
ORT_RUNTIME_CLASS(CUDAProviderOptionsV2);
ORT_RUNTIME_CLASS(CANNProviderOptions);
ORT_RUNTIME_CLASS(DnnlProviderOptions);
ORT_RUNTIME_CLASS(Op);
ORT_RUNTIME_CLASS(OpAttr);
ORT_RUNTIME_CLASS(Logger);
ORT_RUNTIME_CLASS(ShapeInferContext);
ORT_RUNTIME_CLASS(LoraAdapter);
ORT_RUNTIME_CLASS(ValueInfo);
ORT_RUNTIME_CLASS(Node);
ORT_RUNTIME_CLASS(Graph);
ORT_RUNTIME_CLASS(Model);
ORT_RUNTIME_CLASS(ModelCompilationOptions);
ORT_RUNTIME_CLASS(HardwareDevice);
ORT_RUNTIME_CLASS(EpDevice);
ORT_RUNTIME_CLASS(KeyValuePairs);
ORT_RUNTIME_CLASS(SyncStream);
ORT_RUNTIME_CLASS(ExternalInitializerInfo);
ORT_RUNTIME_CLASS(ExternalResourceImporter);
ORT_RUNTIME_CLASS(DeviceEpIncompatibilityDetails);
ORT_RUNTIME_CLASS(EpAssignedSubgraph);
ORT_RUNTIME_CLASS(EpAssignedNode);
ORT_RUNTIME_CLASS(KernelInfo);
ORT_RUNTIME_CLASS(KernelContext);
ORT_RUNTIME_CLASS(TrainingApi);
ORT_RUNTIME_CLASS(EpGraphSupportInfo);
ORT_RUNTIME_CLASS(MemoryDevice);
ORT_RUNTIME_CLASS(NodeComputeContext);
ORT_RUNTIME_CLASS(OpSchema);
ORT_RUNTIME_CLASS(OpSchemaTypeConstraint);
ORT_RUNTIME_CLASS(ProfilingEventsContainer);
ORT_RUNTIME_CLASS(ProfilingEvent);
ORT_RUNTIME_CLASS(KernelRegistry);
ORT_RUNTIME_CLASS(KernelDefBuilder);
ORT_RUNTIME_CLASS(KernelDef);
ORT_RUNTIME_CLASS(DataType);
ORT_RUNTIME_CLASS(SharedPrePackedWeightCache);
ORT_RUNTIME_CLASS(EpContextConfig);
ORT_RUNTIME_CLASS(ModelPackageOptions);
ORT_RUNTIME_CLASS(ModelPackageContext);
ORT_RUNTIME_CLASS(ModelPackageComponentContext);

/* Tables and structs. */
typedef struct OrtApiBase OrtApiBase;
typedef struct OrtApi OrtApi;
typedef struct OrtModelEditorApi OrtModelEditorApi;
typedef struct OrtCompileApi OrtCompileApi;
typedef struct OrtEpApi OrtEpApi;
typedef struct OrtInteropApi OrtInteropApi;
typedef struct OrtModelPackageApi OrtModelPackageApi;
typedef struct OrtAllocator OrtAllocator;
typedef struct OrtCUDAProviderOptions OrtCUDAProviderOptions;
typedef struct OrtROCMProviderOptions OrtROCMProviderOptions;
typedef struct OrtTensorRTProviderOptions OrtTensorRTProviderOptions;
typedef struct OrtMIGraphXProviderOptions OrtMIGraphXProviderOptions;
typedef struct OrtOpenVINOProviderOptions OrtOpenVINOProviderOptions;
typedef struct OrtCustomHandleType OrtCustomHandleType;
typedef struct OrtThreadPoolCallbacksConfig OrtThreadPoolCallbacksConfig;
typedef struct OrtExternalMemoryDescriptor OrtExternalMemoryDescriptor;
typedef struct OrtExternalSemaphoreDescriptor OrtExternalSemaphoreDescriptor;
typedef struct OrtGraphicsInteropConfig OrtGraphicsInteropConfig;
typedef struct OrtExternalTensorDescriptor OrtExternalTensorDescriptor;
typedef struct OrtEnvCreationOptions OrtEnvCreationOptions;
typedef struct OrtCustomOp OrtCustomOp;
typedef struct OrtExternalMemoryHandle OrtExternalMemoryHandle;
typedef struct OrtExternalSemaphoreHandle OrtExternalSemaphoreHandle;
typedef struct OrtDataTransferImpl OrtDataTransferImpl;
typedef struct OrtSyncNotificationImpl OrtSyncNotificationImpl;
typedef struct OrtSyncStreamImpl OrtSyncStreamImpl;
typedef struct OrtExternalResourceImporterImpl OrtExternalResourceImporterImpl;
typedef struct OrtEpProfilerImpl OrtEpProfilerImpl;
typedef struct OrtNodeFusionOptions OrtNodeFusionOptions;
typedef struct OrtNodeComputeInfo OrtNodeComputeInfo;
typedef struct OrtKernelImpl OrtKernelImpl;
typedef struct OrtLoopKernelHelper OrtLoopKernelHelper;
typedef struct OrtScanKernelHelper OrtScanKernelHelper;
typedef struct OrtResourceCount OrtResourceCount;
typedef struct OrtEp OrtEp;
typedef struct OrtEpFactory OrtEpFactory;

typedef OrtStatus* OrtStatusPtr;
typedef const OrtCustomHandleType* OrtCustomThreadHandle;

PYORT_CALLBACK(void, OrtExperimentalFnPtr, void);
PYORT_CALLBACK(void, OrtLoggingFunction, void* param, OrtLoggingLevel severity, const char* category, const char* logid,
    const char* code_location, const char* message);
PYORT_CALLBACK(OrtStatus*, EpSelectionDelegate, PYORT_COUNT(num_devices) const OrtEpDevice** ep_devices,
    size_t num_devices, const OrtKeyValuePairs* model_metadata, PYORT_OPTIONAL const OrtKeyValuePairs* runtime_metadata,
    PYORT_INOUT PYORT_COUNT(max_selected) const OrtEpDevice** selected, size_t max_selected,
    PYORT_OUT size_t* num_selected, void* state);
PYORT_CALLBACK(OrtStatus*, OrtWriteBufferFunc, void* state, PYORT_BYTES(buffer_num_bytes) const void* buffer,
    size_t buffer_num_bytes);
PYORT_CALLBACK(OrtStatus*, OrtGetInitializerLocationFunc, void* state, const char* initializer_name,
    const OrtValue* initializer_value, PYORT_OPTIONAL const OrtExternalInitializerInfo* external_info,
    PYORT_OUT PYORT_MAY_GIVE_NULL OrtExternalInitializerInfo** new_external_info);
PYORT_CALLBACK(void, OrtThreadWorkerFn, void* ort_worker_fn_param);
PYORT_CALLBACK(OrtCustomThreadHandle, OrtCustomCreateThreadFn, void* ort_custom_thread_creation_options,
    OrtThreadWorkerFn ort_thread_worker_fn, void* ort_worker_fn_param);
PYORT_CALLBACK(void, OrtCustomJoinThreadFn, OrtCustomThreadHandle ort_custom_thread_handle);
PYORT_CALLBACK(void*, OrtThreadPoolWorkEnqueueFn, PYORT_OPTIONAL void* user_context);
PYORT_CALLBACK(void, OrtThreadPoolWorkStartFn, PYORT_OPTIONAL void* user_context, PYORT_OPTIONAL void* enqueue_data);
PYORT_CALLBACK(void, OrtThreadPoolWorkStopFn, PYORT_OPTIONAL void* user_context, PYORT_OPTIONAL void* enqueue_data);
PYORT_CALLBACK(void, OrtThreadPoolWorkAbandonFn, PYORT_OPTIONAL void* user_context, PYORT_OPTIONAL void* enqueue_data);
PYORT_CALLBACK(OrtStatus*, RegisterCustomOpsFn, OrtSessionOptions* options, const OrtApiBase* api);
PYORT_CALLBACK(void, RunAsyncCallbackFn, void* user_data, PYORT_OPTIONAL PYORT_COUNT(num_outputs) OrtValue** outputs,
    size_t num_outputs, PYORT_OPTIONAL OrtStatus* status);
PYORT_CALLBACK(OrtStatus*, OrtWriteNamedBufferFunc, void* state, const char* name,
    PYORT_BYTES(buffer_num_bytes) const void* buffer, size_t buffer_num_bytes);
PYORT_CALLBACK(OrtStatus*, OrtReadNamedBufferFunc, void* state, const char* name, OrtAllocator* allocator,
    PYORT_OUT PYORT_BYTES(*data_size) void** buffer, PYORT_OUT size_t* data_size);
PYORT_CALLBACK(void, OrtParallelForFn, void* user_data, size_t index);

/* A struct that starts with a version ends after that version's members: the library reads no further. */

struct OrtAllocator {
  PYORT_SINCE(1)
  uint32_t version;
  PYORT_FUNCTION(void*, Alloc, OrtAllocator* this_, size_t size);
  PYORT_FUNCTION(void, Free, OrtAllocator* this_, PYORT_OPTIONAL void* p);
  PYORT_FUNCTION(const OrtMemoryInfo*, Info, const OrtAllocator* this_);
  PYORT_SINCE(18)
  PYORT_FUNCTION(void*, Reserve, OrtAllocator* this_, size_t size);
  PYORT_SINCE(23)
  PYORT_FUNCTION(OrtStatus*, GetStats, const OrtAllocator* this_, PYORT_OUT OrtKeyValuePairs** out);
  PYORT_FUNCTION(void*, AllocOnStream, OrtAllocator* this_, size_t size, PYORT_OPTIONAL OrtSyncStream* stream);
  PYORT_SINCE(25)
  PYORT_FUNCTION(OrtStatus*, Shrink, OrtAllocator* this_);
};

struct OrtCUDAProviderOptions {
#ifdef __cplusplus
  OrtCUDAProviderOptions() {
    memset(static_cast<void*>(this), 0, sizeof *this);
    gpu_mem_limit = SIZE_MAX;
    do_copy_in_default_stream = 1;
  }
#endif
  int device_id;
  OrtCudnnConvAlgoSearch cudnn_conv_algo_search;
  size_t gpu_mem_limit;
  int arena_extend_strategy;
  int do_copy_in_default_stream;
  int has_user_compute_stream;
  void* user_compute_stream;
  OrtArenaCfg* default_memory_arena_cfg;
  int tunable_op_enable;
  int tunable_op_tuning_enable;
  int tunable_op_max_tuning_duration_ms;
};

struct OrtROCMProviderOptions {
#ifdef __cplusplus
  OrtROCMProviderOptions() {
    memset(static_cast<void*>(this), 0, sizeof *this);
    gpu_mem_limit = SIZE_MAX;
    do_copy_in_default_stream = 1;
  }
#endif
  int device_id;
  int miopen_conv_exhaustive_search;
  size_t gpu_mem_limit;
  int arena_extend_strategy;
  int do_copy_in_default_stream;
  int has_user_compute_stream;
  void* user_compute_stream;
  OrtArenaCfg* default_memory_arena_cfg;
  int enable_hip_graph;
  int tunable_op_enable;
  int tunable_op_tuning_enable;
  int tunable_op_max_tuning_duration_ms;
};

struct OrtTensorRTProviderOptions {
  int device_id;
  int has_user_compute_stream;
  void* user_compute_stream;
  int trt_max_partition_iterations;
  int trt_min_subgraph_size;
  size_t trt_max_workspace_size;
  int trt_fp16_enable;
  int trt_int8_enable;
  const char* trt_int8_calibration_table_name;
  int trt_int8_use_native_calibration_table;
  int trt_dla_enable;
  int trt_dla_core;
  int trt_dump_subgraphs;
  int trt_engine_cache_enable;
  const char* trt_engine_cache_path;
  int trt_engine_decryption_enable;
  const char* trt_engine_decryption_lib_path;
  int trt_force_sequential_engine_build;
};

struct OrtMIGraphXProviderOptions {
  int device_id;
  int migraphx_fp16_enable;
  int migraphx_fp8_enable;
  int migraphx_int8_enable;
  int migraphx_use_native_calibration_table;
  const char* migraphx_int8_calibration_table_name;
  int migraphx_save_compiled_model;
  const char* migraphx_save_model_path;
  int migraphx_load_compiled_model;
  const char* migraphx_load_model_path;
  bool migraphx_exhaustive_tune;
  size_t migraphx_mem_limit;
  int migraphx_arena_extend_strategy;
};

struct OrtOpenVINOProviderOptions {
#ifdef __cplusplus
  OrtOpenVINOProviderOptions() {
    memset(static_cast<void*>(this), 0, sizeof *this);
  }
#endif
  const char* device_type;
  unsigned char enable_npu_fast_compile;
  const char* device_id;
  size_t num_of_threads;
  const char* cache_dir;
  void* context;
  unsigned char enable_opencl_throttling;
  unsigned char enable_dynamic_shapes;
};

struct OrtCustomHandleType {
  char __place_holder;
};

struct OrtThreadPoolCallbacksConfig {
  PYORT_SINCE(25)
  uint32_t version;
  OrtThreadPoolWorkEnqueueFn on_enqueue;
  OrtThreadPoolWorkStartFn on_start_work;
  OrtThreadPoolWorkStopFn on_stop_work;
  OrtThreadPoolWorkAbandonFn on_abandon;
  void* user_context;
};

struct OrtExternalMemoryDescriptor {
  PYORT_SINCE(24)
  uint32_t version;
  OrtExternalMemoryHandleType handle_type;
  void* native_handle;
  size_t size_bytes;
  size_t offset_bytes;
};

struct OrtExternalSemaphoreDescriptor {
  PYORT_SINCE(24)
  uint32_t version;
  OrtExternalSemaphoreType type;
  void* native_handle;
};

struct OrtGraphicsInteropConfig {
  PYORT_SINCE(25)
  uint32_t version;
  OrtGraphicsApi graphics_api;
  void* command_queue;
  const OrtKeyValuePairs* additional_options;
};

struct OrtExternalTensorDescriptor {
  PYORT_SINCE(24)
  uint32_t version;
  ONNXTensorElementDataType element_type;
  const int64_t* shape;
  size_t rank;
  size_t offset_bytes;
};

struct OrtEnvCreationOptions {
  PYORT_SINCE(24)
  uint32_t version;
  int32_t logging_severity_level;
  const char* log_id;
  OrtLoggingFunction custom_logging_function;
  void* custom_logging_param;
  const OrtThreadingOptions* threading_options;
  const OrtKeyValuePairs* config_entries;
};

struct OrtCustomOp {
  PYORT_SINCE(1)
  uint32_t version;
  PYORT_FUNCTION(void*, CreateKernel, const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info);
  PYORT_FUNCTION(const char*, GetName, const OrtCustomOp* op);
  PYORT_FUNCTION(const char*, GetExecutionProviderType, const OrtCustomOp* op);
  PYORT_FUNCTION(ONNXTensorElementDataType, GetInputType, const OrtCustomOp* op, size_t index);
  PYORT_FUNCTION(size_t, GetInputTypeCount, const OrtCustomOp* op);
  PYORT_FUNCTION(ONNXTensorElementDataType, GetOutputType, const OrtCustomOp* op, size_t index);
  PYORT_FUNCTION(size_t, GetOutputTypeCount, const OrtCustomOp* op);
  PYORT_FUNCTION(void, KernelCompute, void* op_kernel, OrtKernelContext* context);
  PYORT_FUNCTION(void, KernelDestroy, void* op_kernel);
  PYORT_SINCE(8)
  PYORT_FUNCTION(OrtCustomOpInputOutputCharacteristic, GetInputCharacteristic, const OrtCustomOp* op, size_t index);
  PYORT_FUNCTION(OrtCustomOpInputOutputCharacteristic, GetOutputCharacteristic, const OrtCustomOp* op, size_t index);
  PYORT_SINCE(14)
  PYORT_FUNCTION(OrtMemType, GetInputMemoryType, const OrtCustomOp* op, size_t index);
  PYORT_FUNCTION(int, GetVariadicInputMinArity, const OrtCustomOp* op);
  PYORT_FUNCTION(int, GetVariadicInputHomogeneity, const OrtCustomOp* op);
  PYORT_FUNCTION(int, GetVariadicOutputMinArity, const OrtCustomOp* op);
  PYORT_FUNCTION(int, GetVariadicOutputHomogeneity, const OrtCustomOp* op);
  PYORT_SINCE(16)
  PYORT_FUNCTION(OrtStatus*, CreateKernelV2, const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info,
      PYORT_OUT void** kernel);
  PYORT_FUNCTION(OrtStatus*, KernelComputeV2, void* op_kernel, OrtKernelContext* context);
  PYORT_SINCE(17)
  PYORT_FUNCTION(OrtStatus*, InferOutputShapeFn, const OrtCustomOp* op, OrtShapeInferContext* arg1);
  PYORT_FUNCTION(int, GetStartVersion, const OrtCustomOp* op);
  PYORT_FUNCTION(int, GetEndVersion, const OrtCustomOp* op);
  PYORT_SINCE(18)
  PYORT_FUNCTION(size_t, GetMayInplace, PYORT_OUT int** input_index, PYORT_OUT int** output_index);
  PYORT_FUNCTION(void, ReleaseMayInplace, PYORT_OPTIONAL PYORT_FREES int* input_index,
      PYORT_OPTIONAL PYORT_FREES int* output_index);
  PYORT_FUNCTION(size_t, GetAliasMap, PYORT_OUT int** input_index, PYORT_OUT int** output_index);
  PYORT_FUNCTION(void, ReleaseAliasMap, PYORT_OPTIONAL PYORT_FREES int* input_index,
      PYORT_OPTIONAL PYORT_FREES int* output_index);
};
