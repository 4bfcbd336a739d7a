/* Keys for AddRunConfigEntry. The comment above a key gives its values. */
#pragma once

/* cpu:0;gpu:0 */
static const char* const kOrtRunOptionsConfigEnableMemoryArenaShrinkage = "memory.enable_memory_arena_shrinkage";

/* 0 or 1 */
static const char* const kOrtRunOptionsConfigDisableSynchronizeExecutionProviders =
    "disable_synchronize_execution_providers";

/* mode name */
static const char* const kOrtRunOptionsConfigQnnPerfMode = "qnn.htp_perf_mode";

/* mode name */
static const char* const kOrtRunOptionsConfigQnnPerfModePostRun = "qnn.htp_perf_mode_post_run";

/* integer */
static const char* const kOrtRunOptionsConfigQnnRpcControlLatency = "qnn.rpc_control_latency";

/* path */
static const char* const kOrtRunOptionsConfigQnnLoraConfig = "qnn.lora_config";

/* integer */
static const char* const kOrtRunOptionsConfigCudaGraphAnnotation = "gpu_graph_id";
