/* Keys for AddSessionConfigEntry and SetEpDynamicOptions. The comment above a key gives its values. */
#pragma once

/* 0 or 1 */
static const char* const kOrtSessionOptionsConfigDisablePrepacking = "session.disable_prepacking";

/* 0 or 1 */
static const char* const kOrtSessionOptionsConfigUseEnvAllocators = "session.use_env_allocators";

/* ORT or ONNX */
static const char* const kOrtSessionOptionsConfigLoadModelFormat = "session.load_model_format";

/* ORT or ONNX */
static const char* const kOrtSessionOptionsConfigSaveModelFormat = "session.save_model_format";

/* 0 or 1 */
static const char* const kOrtSessionOptionsConfigSetDenormalAsZero = "session.set_denormal_as_zero";

/* 0 or 1 */
static const char* const kOrtSessionOptionsDisableQuantQDQ = "session.disable_quant_qdq";

/* 0 or 1 */
static const char* const kOrtSessionOptionsDisableQDQConstantFolding = "session.disable_qdq_constant_folding";

/* 0 or 1 */
static const char* const kOrtSessionOptionsDisableDoubleQDQRemover = "session.disable_double_qdq_remover";

/* 0 or 1 */
static const char* const kOrtSessionOptionsEnableQuantQDQCleanup = "session.enable_quant_qdq_cleanup";

/* 0 or 1 */
static const char* const kOrtSessionOptionsEnableGeluApproximation = "optimization.enable_gelu_approximation";

/* 0 or 1 */
static const char* const kOrtSessionOptionsEnableCastChainElimination = "optimization.enable_cast_chain_elimination";

/* 0 or 1 */
static const char* const kOrtSessionOptionsDisableAheadOfTimeFunctionInlining = "session.disable_aot_function_inlining";

/* text; training builds */
static const char* const kOrtSessionOptionsMemoryOptimizerApplyConfig = "optimization.memory_optimizer_config";

/* text; training builds */
static const char* const kOrtSessionOptionsMemoryOptimizerProbeConfig =
    "optimization.enable_memory_probe_recompute_config";

/* list of pass names */
static const char* const kOrtSessionOptionsDisableSpecifiedOptimizers = "optimization.disable_specified_optimizers";

/* 0, 1 or 2 */
static const char* const kOrtSessionOptionsGraphOptimizationsLoopLevel = "session.graph_optimizations_loop_level";

/* 0 or 1 */
static const char* const kOrtSessionOptionsUseDeviceAllocatorForInitializers =
    "session.use_device_allocator_for_initializers";

/* 0 or 1 */
static const char* const kOrtSessionOptionsConfigAllowInterOpSpinning = "session.inter_op.allow_spinning";

/* 0 or 1 */
static const char* const kOrtSessionOptionsConfigAllowIntraOpSpinning = "session.intra_op.allow_spinning";

/* integer */
static const char* const kOrtSessionOptionsConfigIntraOpSpinDurationUs = "session.intra_op.spin_duration_us";

/* integer */
static const char* const kOrtSessionOptionsConfigInterOpSpinDurationUs = "session.inter_op.spin_duration_us";

/* integer */
static const char* const kOrtSessionOptionsConfigIntraOpSpinBackoffMax = "session.intra_op.spin_backoff_max";

/* integer */
static const char* const kOrtSessionOptionsConfigInterOpSpinBackoffMax = "session.inter_op.spin_backoff_max";

/* 0 or 1 */
static const char* const kOrtSessionOptionsConfigUseORTModelBytesDirectly = "session.use_ort_model_bytes_directly";

/* 0 or 1 */
static const char* const kOrtSessionOptionsConfigUseORTModelBytesForInitializers =
    "session.use_ort_model_bytes_for_initializers";

/* 0 or 1 */
static const char* const kOrtSessionOptionsConfigUseMemoryMappedOrtModel = "session.use_memory_mapped_ort_model";

/* 0 or 1 */
static const char* const kOrtSessionOptionsQDQIsInt8Allowed = "session.qdqisint8allowed";

/* 0 or 1 */
static const char* const kOrtSessionOptionsAvx2PrecisionMode = "session.x64quantprecision";

/* save, apply or empty */
static const char* const kOrtSessionOptionsConfigMinimalBuildOptimizations = "optimization.minimal_build_optimizations";

/* op types, comma between */
static const char* const kOrtSessionOptionsConfigNnapiEpPartitioningStopOps = "ep.nnapi.partitioning_stop_ops";

/* integer */
static const char* const kOrtSessionOptionsConfigDynamicBlockBase = "session.dynamic_block_base";

/* 0 or 1 */
static const char* const kOrtSessionOptionsConfigForceSpinningStop = "session.force_spinning_stop";

/* 0 or 1 */
static const char* const kOrtSessionOptionsConfigStrictShapeTypeInference = "session.strict_shape_type_inference";

/* 0 or 1 */
static const char* const kOrtSessionOptionsConfigStrictAllowReleasedOpsetsOnly = "session.allow_released_opsets_only";

/* path */
static const char* const kNodePartitionConfigFile = "session.node_partition_config_file";

/* cpu ids: 1,2;3-4 */
static const char* const kOrtSessionOptionsConfigIntraOpThreadAffinities = "session.intra_op_thread_affinities";

/* 0 or 1 */
static const char* const kDebugLayoutTransformation = "session.debug_layout_transformation";

/* 0 or 1 */
static const char* const kOrtSessionOptionsDisableCPUEPFallback = "session.disable_cpu_ep_fallback";

/* file name */
static const char* const kOrtSessionOptionsOptimizedModelExternalInitializersFileName =
    "session.optimized_model_external_initializers_file_name";

/* integer */
static const char* const kOrtSessionOptionsOptimizedModelExternalInitializersMinSizeInBytes =
    "session.optimized_model_external_initializers_min_size_in_bytes";

/* directory */
static const char* const kOrtSessionOptionsModelExternalInitializersFileFolderPath =
    "session.model_external_initializers_file_folder_path";

/* 0 or 1 */
static const char* const kOrtSessionOptionsSavePrePackedConstantInitializers =
    "session.save_external_prepacked_constant_initializers";

/* path */
static const char* const kOrtSessionOptionsCollectNodeMemoryStatsToFile = "session.collect_node_memory_stats_to_file";

/* <KB>,<file> */
static const char* const kOrtSessionOptionsResourceCudaPartitioningSettings =
    "session.resource_cuda_partitioning_settings";

/* dev(tag,...);dev(...) */
static const char* const kOrtSessionOptionsLayerAssignmentSettings = "session.layer_assignment_settings";

/* 0 or 1 */
static const char* const kOrtSessionOptionEpContextEnable = "ep.context_enable";

/* path */
static const char* const kOrtSessionOptionEpContextFilePath = "ep.context_file_path";

/* 0 or 1 */
static const char* const kOrtSessionOptionEpContextEmbedMode = "ep.context_embed_mode";

/* text */
static const char* const kOrtSessionOptionEpContextNodeNamePrefix = "ep.context_node_name_prefix";

/* 0 or 1 */
static const char* const kOrtSessionOptionShareEpContexts = "ep.share_ep_contexts";

/* 0 or 1 */
static const char* const kOrtSessionOptionStopShareEpContexts = "ep.stop_share_ep_contexts";

/* file name */
static const char* const kOrtSessionOptionsEpContextModelExternalInitializersFileName =
    "ep.context_model_external_initializers_file_name";

/* 0 or 1 */
static const char* const kOrtSessionOptionsMlasGemmFastMathArm64Bfloat16 = "mlas.enable_gemm_fastmath_arm64_bfloat16";

/* 0 or 1 */
static const char* const kOrtSessionOptionsMlasLutGemm = "mlas.use_lut_gemm";

/* 0 or 1 */
static const char* const kOrtSessionOptionsMlasDisableKleidiAi = "mlas.disable_kleidiai";

/* integer */
static const char* const kOrtSessionOptionsQDQMatMulNBitsAccuracyLevel = "session.qdq_matmulnbits_accuracy_level";

/* integer */
static const char* const kOrtSessionOptionsQDQMatMulNBitsBlockSize = "session.qdq_matmulnbits_block_size";

/* 0 or 1 */
static const char* const kOrtSessionOptionsEnableDQMatMulNBitsFusion = "session.enable_dq_matmulnbits_fusion";

/* 0 or 1 */
static const char* const kOrtSessionOptionsDisableModelCompile = "session.disable_model_compile";

/* 0 or 1 */
static const char* const kOrtSessionOptionsFailOnSuboptimalCompiledModel = "session.fail_on_suboptimal_compiled_model";

/* 0 or 1 */
static const char* const kOrtSessionOptionsRecordEpGraphAssignmentInfo = "session.record_ep_graph_assignment_info";

/* 0 or 1 */
static const char* const kOrtSessionOptionEpEnableWeightlessEpContextNodes = "ep.enable_weightless_ep_context_nodes";

/* 0, 1 or 2 */
static const char* const kOrtSessionOptionEpEnableWeightlessMode = "ep.enable_weightless_mode";

/* path */
static const char* const kOrtSessionOptionEpContextSourceModelPath = "ep.context_source_model_path";

/* BNSH or BNHS */
static const char* const kOrtSessionOptionsGqaValueLayout = "session.gqa_value_layout";

/* name:[d,d];name:[d] */
static const char* const kOrtSessionOptionsMaxShapeOverride = "session.max_shape_override";

/* Default or Efficient */
static const char* const kOrtEpDynamicOptionsWorkloadType = "ep.dynamic.workload_type";

/* mode name */
static const char* const kOrtEpDynamicOptionsQnnHtpPerformanceMode = "ep.dynamic.qnn_htp_performance_mode";
