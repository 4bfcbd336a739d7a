/* Plugin providers, with the one in ../plugin. */
#include "conformance.h"

#if ORT_API_VERSION >= 32
#include "with_plugin.h"

/* y = -(|x * w + x| * w). The CPU has the Abs. */
MODEL(split, g(float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> {
    [first] a = Mul(x, w) b = Add(a, x) c = Abs(b) d = Mul(c, w) y = Neg(d) })
MODEL(whole, g(float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> { y = Mul(x, w) })
MODEL(reshaping, g(float[2, 2] x) => (float[4] y) <int64[1] shape = {4}> { a = Neg(x) y = Reshape(a, shape) })
MODEL(branching, g(float[3] x) => (float[3] y) <float zero = {0}> {
    sum = ReduceSum<keepdims = 0>(x) positive = Greater(sum, zero)
    y = If(positive) <then_branch = yes() => (float[3] a) { a = Neg(x) }, else_branch = no() => (float[3] b) { b =
        Add(x, x) }> })
MODEL(looping, g(float[3] x) => (float[3] y) <int64 three = {3}, bool go = {1}> {
    doubled = Loop(three, go, x) <body = step(int64 i, bool on, float[3] a) => (bool still, float[3] b) { still =
        Identity(on) b = Add(a, a) }>
    rows = Unsqueeze(doubled, first) first = Constant<value = int64[1] {0}>()
    y = Scan(doubled, rows) <num_scan_inputs = 1, body = add(float[3] c, float[3] d) => (float[3] e) { e = Add(c, d) }>
        })
MODEL(described, g(float[n] x, float[1] bias) => (float[m] y) <float[1] bias = {1}> {
    size = Shape(x) filled = ConstantOfShape<value = float[1] {2}>(size) a = LeakyRelu(filled) y = Concat<axis = 0>(a,
        bias) })

static void runs_split(OrtSession* session) { HOLDS(float, run_xy(session, FLOATS(SHAPE(3), 1, -1, 2)), -2, -6, -24); }

static int nodes_on(OrtSession* session, const char* provider) {
    const OrtEpAssignedSubgraph* const* parts;
    const OrtEpAssignedNode* const* nodes;
    int total = 0;
    for (size_t i = 0, count = GET(size_t, api->Session_GetEpGraphAssignmentInfo, session, &parts); i < count; i++)
        if (!strcmp(GET(const char*, api->EpAssignedSubgraph_GetEpName, parts[i]), provider))
            total += (int)GET(size_t, api->EpAssignedSubgraph_GetNodes, parts[i], &nodes);
    return total;
}

ABI(a_library_offers_its_devices_until_it_is_unregistered) {
    const OrtEpDevice* device = plugin_device("TestKernels");
    SAME_TEXT(api->EpDevice_EpVendor(device), "Tests");
    SAME_TEXT(api->GetKeyValue(api->EpDevice_EpMetadata(device), "version"), "1.2.3");
    CHECK(api->HardwareDevice_Type(api->EpDevice_Device(device)) == OrtHardwareDeviceType_NPU);
    SAME_TEXT(
        GET(const char*, api->MemoryInfoGetName, api->EpDevice_MemoryInfo(device, OrtDeviceMemoryType_HOST_ACCESSIBLE)),
        "TestPinned");
    uint64_t total;
    CHECK(GET(uint64_t, api->EpDevice_GetMemoryCapacity, device, OrtDeviceMemoryType_DEFAULT, &total) == 600 &&
          total == 1000);
    FAILS(ANY_ERROR, api->RegisterExecutionProviderLibrary(shared_env(), "tests", plugin_path()));
    OK(api->UnregisterExecutionProviderLibrary(shared_env(), "tests"));
    CHECK(!find_device("TestKernels"));
    FAILS(ANY_ERROR, api->UnregisterExecutionProviderLibrary(shared_env(), "tests"));
    OK(api->RegisterExecutionProviderLibrary(shared_env(), "tests.virtual", plugin_path()));
    CHECK(noted("virtual devices") == 2);
}

ABI(what_is_no_plugin_is_refused) {
    FAILS_SAYING(ANY_ERROR, "absent.so", api->RegisterExecutionProviderLibrary(shared_env(), "a", "/absent.so"));
    FAILS(ANY_ERROR, api->RegisterExecutionProviderLibrary(shared_env(), "b", "libm.so.6"));
}

ABI(a_factory_says_why_it_cannot_use_hardware) {
    const OrtHardwareDevice* hardware[64];
    plugin_device("TestFusing");
    OK(api->GetHardwareDevices(shared_env(), hardware, GET(size_t, api->GetNumHardwareDevices, shared_env())));
    OrtDeviceEpIncompatibilityDetails* details =
        GET(OrtDeviceEpIncompatibilityDetails*, api->GetHardwareDeviceEpIncompatibilityDetails, shared_env(),
            "TestFusing", hardware[0]);
    CHECK(GET(uint32_t, api->DeviceEpIncompatibilityDetails_GetReasonsBitmask, details) ==
          OrtDeviceEpIncompatibility_MISSING_DEPENDENCY);
    CHECK(GET(int32_t, api->DeviceEpIncompatibilityDetails_GetErrorCode, details) == 42);
    SAME_TEXT(GET(const char*, api->DeviceEpIncompatibilityDetails_GetNotes, details), "no driver");
    api->ReleaseDeviceEpIncompatibilityDetails(details);
}

ABI(kernels_run_on_the_device_with_copies_around_the_cpus_node) {
    OrtSession* session = open_session(&split, with_provider("TestKernels", NULL, NULL));
    runs_split(session);
    CHECK(nodes_on(session, "TestKernels") == 4 && nodes_on(session, "CPUExecutionProvider") == 1);
    CHECK(noted("copy kernel") == 2 && noted("compute on a stream") > 0 && noted("stream's run end") > 0);
    CHECK(noted("packed into TestWeights") == 2 && noted("flavour plain") == 1 && noted("initialized") == 1);
    CHECK(noted("run start") == 1 && noted("run end") == 1);
    api->ReleaseSession(session);
    CHECK(noted("-kernel") == noted("+kernel") && noted("-ep") == 1 && noted("-stream") == noted("+stream"));
}

PYORT(weights_packed_within_the_hosts_reach_are_offered_for_sharing) {
    setenv("TEST_WITHOUT_DEVICE_MEMORY", "1", 1);
    open_session(&whole, with_provider("TestKernels", NULL, NULL));
    CHECK(noted("shared weight") == 1);
}

PYORT(device_memory_needs_no_copy_kernels) {
    runs_split(open_session(&split, with_provider("TestKernels", "memcpy", "0")));
    OrtSession* session = open_session(&split, with_provider("TestFusing", NULL, NULL));
    runs_split(session);
    CHECK(noted("copy kernel") == 0 && noted("+program") == 2 && noted("1 outputs") == 2 &&
          noted("copy on a stream") > 0);
}

ABI(a_compiled_graph_runs_and_is_released) {
    OrtSession* session = open_session(&whole, with_provider("TestFusing", NULL, NULL));
    HOLDS(float, run_xy(session, FLOATS(SHAPE(3), 1, -1, 2)), 1, -2, 6);
    CHECK(noted("read-only 12") == 1);
    api->ReleaseSession(session);
    CHECK(noted("-program") == 1 && noted("-state") == 1 && noted("-ep") == 1);
}

ABI(an_input_that_a_kernel_wants_on_the_host_stays_there) {
    OrtValue* y =
        run_xy(open_session(&reshaping, with_provider("TestKernels", NULL, NULL)), FLOATS(SHAPE(2, 2), 1, 2, 3, 4));
    HAS_SHAPE(y, SHAPE(4));
    HOLDS(float, y, -1, -2, -3, -4);
    CHECK(noted("Reshape reads -2 and writes 0") > 0);
}

ABI(control_flow_has_its_bodies_on_the_device) {
    OrtSession* session = open_session(&branching, with_provider("TestKernels", NULL, NULL));
    HOLDS(float, run_xy(session, FLOATS(SHAPE(3), 1, -1, 2)), -1, 1, -2);
    HOLDS(float, run_xy(session, FLOATS(SHAPE(3), 1, -1, -2)), 2, -2, -4);
    CHECK(nodes_on(session, "TestKernels") == 3);
    HOLDS(float, run_xy(open_session(&looping, with_provider("TestKernels", NULL, NULL)), FLOATS(SHAPE(3), 1, -1, 2)),
          16, -16, 32);
}

ABI(a_plugin_reads_the_whole_graph) {
    open_session(&split, with_provider("TestKernels", NULL, NULL));
    OrtSessionOptions* options = with_provider("TestKernels", NULL, NULL);
    OK(api->SessionOptionsAppendExecutionProvider_V2(
        options, shared_env(), (const OrtEpDevice*[]){plugin_device("TestFusing")}, 1, NULL, NULL, 0));
    open_session(&split, options);
    open_session(&branching, options);
    open_session(&described, options);
    const char* facts[] = {"Mul 'first' of '' since 14",
                           "Mul is on TestKernels",
                           "x is required",
                           "bias is optional",
                           "y is an output",
                           "c has type 1 and rank 1",
                           "w has 12 bytes",
                           "initializer w",
                           "opset 21 of ''",
                           "IR 10",
                           "If captures x",
                           "x is from outside",
                           "then_branch is yes",
                           "alpha has type 3 and 4 bytes",
                           "value is a tensor of 4 bytes"};
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++)
        if (!noted(facts[i])) fail(HERE, "the plugin did not see: %s", facts[i]);
}

ABI(a_claim_on_a_taken_node_is_dropped) {
    OrtSessionOptions* options = with_provider("TestKernels", NULL, NULL);
    OK(api->SessionOptionsAppendExecutionProvider_V2(options, shared_env(),
                                                     (const OrtEpDevice*[]){plugin_device("TestFusing")}, 1,
                                                     NAMES("claim"), NAMES("overlap"), 1));
    runs_split(open_session(&split, options));
    CHECK(noted("+program") == 0);
}

ABI(a_plugins_error_becomes_the_status) {
    OrtSession* session;
    OrtValue* y = NULL;
    runs_split(open_session(&split, with_provider("TestFusing", "fail", "GetCapability")));
    FAILS_SAYING(ANY_ERROR, "told to fail",
                 api->CreateSession(shared_env(), model_path(&whole), with_provider("TestFusing", "fail", "CreateEp"),
                                    &session));
    FAILS_SAYING(
        ORT_EP_FAIL, "told to fail",
        api->CreateSession(shared_env(), model_path(&whole), with_provider("TestFusing", "fail", "Compile"), &session));
    FAILS_SAYING(ANY_ERROR, "told to fail",
                 api->CreateSession(shared_env(), model_path(&whole),
                                    with_provider("TestKernels", "fail", "CreateKernel"), &session));
    FAILS_SAYING(ANY_ERROR, "told to fail",
                 try_xy(open_session(&whole, with_provider("TestKernels", "fail", "Compute")), NULL,
                        FLOATS(SHAPE(3), 1, 2, 3), &y));
    FAILS_SAYING(ANY_ERROR, "told to fail",
                 try_xy(open_session(&whole, with_provider("TestKernels", "fail", "OnRunStart")), NULL,
                        FLOATS(SHAPE(3), 1, 2, 3), &y));
}

static OrtStatus* choose_kernels(const OrtEpDevice** devices, size_t count, const OrtKeyValuePairs* model,
                                 const OrtKeyValuePairs*, const OrtEpDevice** chosen, size_t, size_t* chosen_count,
                                 void* state) {
    SAME_TEXT(api->GetKeyValue(model, "graph_name"), "g");
    for (size_t i = *chosen_count = 0; i < count; i++)
        if (!strcmp(api->EpDevice_EpName(devices[i]), state)) chosen[(*chosen_count)++] = devices[i];
    return NULL;
}

ABI(a_policy_or_a_delegate_selects_the_provider) {
    plugin_device("TestKernels");
    OrtSessionOptions* options = recording_options();
    OK(api->SessionOptionsSetEpSelectionPolicy(options, OrtExecutionProviderDevicePolicy_PREFER_NPU));
    CHECK(nodes_on(open_session(&whole, options), "TestKernels") == 1);
    OK(api->SessionOptionsSetEpSelectionPolicy(options, OrtExecutionProviderDevicePolicy_PREFER_CPU));
    CHECK(nodes_on(open_session(&whole, options), "TestFusing") == 1);
    OK(api->SessionOptionsSetEpSelectionPolicyDelegate(options, choose_kernels, "TestKernels"));
    CHECK(nodes_on(open_session(&whole, options), "TestKernels") == 1);
}

ABI(the_assignment_names_each_node) {
    const OrtEpAssignedSubgraph* const* parts;
    const OrtEpAssignedNode* const* nodes;
    size_t count;
    FAILS(ORT_FAIL, api->Session_GetEpGraphAssignmentInfo(open_session(&whole, NULL), &parts, &count));
    CHECK(GET(size_t, api->Session_GetEpGraphAssignmentInfo, open_session(&whole, recording_options()), &parts) == 1);
    CHECK(GET(size_t, api->EpAssignedSubgraph_GetNodes, parts[0], &nodes) == 1);
    SAME_TEXT(GET(const char*, api->EpAssignedNode_GetOperatorType, nodes[0]), "Mul");
    SAME_TEXT(GET(const char*, api->EpAssignedNode_GetDomain, nodes[0]), "");
    SAME_TEXT(GET(const char*, api->EpAssignedNode_GetName, nodes[0]), "");
}

static OrtValue* on_device(OrtSession* session, const OrtValue* content) {
    const OrtMemoryInfo* memory = api->EpDevice_MemoryInfo(plugin_device("TestKernels"), OrtDeviceMemoryType_DEFAULT);
    OrtValue* value = GET(OrtValue*, api->CreateTensorAsOrtValue,
                          GET(OrtAllocator*, api->CreateAllocator, session, memory), SHAPE(3), ELEMENT(FLOAT));
    OK(api->CopyTensors(shared_env(), &content, &value, NULL, 1));
    return value;
}

static OrtValue* on_host(const OrtValue* value) {
    OrtValue* copy = FLOATS(SHAPE(3), 0, 0, 0);
    OK(api->CopyTensors(shared_env(), &value, &copy, NULL, 1));
    return copy;
}

ABI(a_graph_is_captured_replayed_and_released) {
    OrtSession *session = open_session(&whole, with_provider("TestKernels", "capture", "1")), *refused;
    OrtValue *x = on_device(session, FLOATS(SHAPE(3), 1, 1, 1)), *y = on_device(session, FLOATS(SHAPE(3), 0, 0, 0));
    OrtIoBinding* binding = GET(OrtIoBinding*, api->CreateIoBinding, session);
    OrtRunOptions* options;
    OK(api->CreateRunOptions(&options));
    OK(api->AddRunConfigEntry(options, "gpu_graph_id", "5"));
    OK(api->BindInput(binding, "x", x));
    OK(api->BindOutput(binding, "y", y));
    OK(api->RunWithBinding(session, options, binding));
    CHECK(noted("run start") == 2 && noted("the caller's output") == 2);
    OK(api->CopyTensors(shared_env(), VALUES(FLOATS(SHAPE(3), 2, 2, 2)), &x, NULL, 1));
    OK(api->RunWithBinding(session, options, binding));
    OK(api->SynchronizeBoundOutputs(binding));
    HOLDS(float, on_host(y), 2, 4, 6);
    CHECK(noted("replay 5") == 1 && noted("run start") == 2 && noted("sync") > 0);
    OK(api->SessionReleaseCapturedGraph(session, 5));
    OK(api->RunWithBinding(session, options, binding));
    CHECK(noted("release graph 5") == 1 && noted("run start") == 4);
    FAILS(ORT_FAIL,
          api->CreateSession(shared_env(), model_path(&split), with_provider("TestKernels", "capture", "1"), &refused));
}

ABI(a_replay_writes_only_the_output_that_was_bound_at_its_capture) {
    OrtSession* session = open_session(&whole, with_provider("TestKernels", "capture", "1"));
    OrtValue *x = on_device(session, FLOATS(SHAPE(3), 1, 1, 1)), *y = on_device(session, FLOATS(SHAPE(3), 0, 0, 0));
    OrtValue* later = on_device(session, FLOATS(SHAPE(3), 7, 7, 7));
    OrtIoBinding* binding = GET(OrtIoBinding*, api->CreateIoBinding, session);
    OK(api->BindInput(binding, "x", x));
    OK(api->BindOutput(binding, "y", y));
    OK(api->RunWithBinding(session, NULL, binding));
    OK(api->CopyTensors(shared_env(), VALUES(FLOATS(SHAPE(3), 2, 2, 2)), &x, NULL, 1));
    OK(api->BindOutput(binding, "y", later));
    OK(api->RunWithBinding(session, NULL, binding));
    HOLDS(float, on_host(y), 2, 4, 6);
    HOLDS(float, on_host(later), 7, 7, 7);
}

ABI(a_shared_allocator_is_made_for_the_memory_info_that_the_plugin_listed) {
    const OrtEpDevice* device = plugin_device("TestKernels");
    OrtDeviceMemoryType kind = OrtDeviceMemoryType_DEFAULT;
    OrtAllocator* made =
        GET(OrtAllocator*, api->CreateSharedAllocator, shared_env(), device, kind, OrtDeviceAllocator, NULL);
    const OrtMemoryInfo* reported = made->Info(made);
    CHECK(GET(int, api->CompareMemoryInfo, reported, api->EpDevice_MemoryInfo(device, kind)) == 0);
    CHECK(GET(OrtAllocator*, api->GetSharedAllocator, shared_env(), reported) == made);
    OK(api->ReleaseSharedAllocator(shared_env(), device, kind));
    CHECK(!GET(OrtAllocator*, api->GetSharedAllocator, shared_env(), api->EpDevice_MemoryInfo(device, kind)));
}

PYORT(a_replay_takes_new_feeds_from_the_host) {
    OrtSession* session = open_session(&whole, with_provider("TestKernels", "capture", "1"));
    OrtValue* first = run_xy(session, FLOATS(SHAPE(3), 1, 1, 1));
    HOLDS(float, run_xy(session, FLOATS(SHAPE(3), 2, 2, 2)), 2, 4, 6);
    HOLDS(float, first, 1, 2, 3);
    CHECK(noted("replay 0") == 1);
}

PYORT(a_value_keeps_its_plugin_loaded) {
    OrtSessionOptions* options = with_provider("TestKernels", NULL, NULL);
    OrtSession* session = open_session(&whole, options);
    const OrtMemoryInfo* memory = api->EpDevice_MemoryInfo(plugin_device("TestKernels"), OrtDeviceMemoryType_DEFAULT);
    OrtAllocator* allocator = GET(OrtAllocator*, api->CreateAllocator, session, memory);
    OrtValue* value = GET(OrtValue*, api->CreateTensorAsOrtValue, allocator, SHAPE(3), ELEMENT(FLOAT));
    OK(api->UnregisterExecutionProviderLibrary(shared_env(), "tests"));
    HOLDS(float, run_xy(session, FLOATS(SHAPE(3), 1, 1, 1)), 1, 2, 3);
    api->ReleaseAllocator(allocator);
    api->ReleaseSessionOptions(options);
    api->ReleaseSession(session);
    CHECK(noted("-factory") == 1);
    api->ReleaseValue(value);
    CHECK(noted("-factory") == 2 && noted("-allocator") == noted("+allocator") &&
          noted("-transfer") == noted("+transfer"));
}

ABI(options_logs_and_profiles_pass_between_session_and_plugin) {
    static Log log;
    OrtSessionOptions* options = with_provider("TestKernels", "flavour", "spicy");
    OK(api->SetUserLoggingFunction(options, record_line, &log));
    OK(api->SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_INFO));
    OK(api->EnableProfiling(options, scratch_path("profile")));
    OK(api->SessionOptionsSetWeightlessSourceModelBuffer(options, "model", 5));
    OrtSession* session = open_session(&split, options);
    OK(api->SetEpDynamicOptions(session, NAMES("ep.dynamic.workload_type"), NAMES("Efficient"), 1));
    runs_split(session);
    CHECK(noted("flavour spicy") && noted("ep.dynamic.workload_type=Efficient") && noted("timed") &&
          noted("source of 5"));
    CHECK(strstr(log.text, "the plugin has started"));
    CHECK(strstr(file_text(GET(char*, api->SessionEndProfiling, session, default_allocator())), "on the device"));
}

ABI(interop_is_forwarded_to_the_plugin) {
    const OrtInteropApi* interop = api->GetInteropApi();
    const OrtEpDevice* device = plugin_device("TestKernels");
    OrtExternalResourceImporter* importer =
        GET(OrtExternalResourceImporter*, interop->CreateExternalResourceImporterForDevice, device);
    CHECK(GET(bool, interop->CanImportMemory, importer, ORT_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_HEAP));
    CHECK(!GET(bool, interop->CanImportMemory, importer, ORT_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_RESOURCE));
    CHECK(GET(bool, interop->CanImportSemaphore, importer, ORT_EXTERNAL_SEMAPHORE_D3D12_FENCE));
    float shared[] = {1, 2, 3};
    OrtExternalMemoryDescriptor block = {ORT_API_VERSION, ORT_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_HEAP, shared,
                                         sizeof shared, 0};
    OrtExternalMemoryHandle* memory = GET(OrtExternalMemoryHandle*, interop->ImportMemory, importer, &block);
    OrtExternalTensorDescriptor tail = {ORT_API_VERSION, ELEMENT(FLOAT), SHAPE(2), 4};
    HOLDS(float, GET(OrtValue*, interop->CreateTensorFromMemory, importer, memory, &tail), 2, 3);
    OrtExternalSemaphoreDescriptor fence = {ORT_API_VERSION, ORT_EXTERNAL_SEMAPHORE_D3D12_FENCE, shared};
    OrtExternalSemaphoreHandle* semaphore =
        GET(OrtExternalSemaphoreHandle*, interop->ImportSemaphore, importer, &fence);
    OrtSyncStream* stream = GET(OrtSyncStream*, api->CreateSyncStreamForEpDevice, device, NULL);
    OK(interop->WaitSemaphore(importer, semaphore, stream, 1));
    OK(interop->SignalSemaphore(importer, semaphore, stream, 2));
    OK(interop->InitGraphicsInteropForEpDevice(
        device, &(OrtGraphicsInteropConfig){ORT_API_VERSION, ORT_GRAPHICS_API_VULKAN, NULL, NULL}));
    OK(interop->DeinitGraphicsInteropForEpDevice(device));
    interop->ReleaseExternalMemoryHandle(memory);
    interop->ReleaseExternalSemaphoreHandle(semaphore);
    interop->ReleaseExternalResourceImporter(importer);
    api->ReleaseSyncStream(stream);
    CHECK(noted("semaphore 1") && noted("semaphore 2") && noted("graphics 2") && noted("no graphics"));
    CHECK(noted("-memory") && noted("-semaphore") && noted("-importer") && noted("-stream"));
}

ABI(an_operators_schema_is_described) {
    needs_version(25);
    shared_env(); /* ONNX Runtime has no schemas before its first environment */
    const OrtEpApi* ep_api = api->GetEpApi();
    CHECK(!GET(OrtOpSchema*, ep_api->GetOpSchema, "Absent", 21, ""));
    OrtOpSchema* schema = GET(OrtOpSchema*, ep_api->GetOpSchema, "Reshape", 15, "");
    CHECK(GET(int, ep_api->OpSchema_GetSinceVersion, schema) == 14 &&
          GET(size_t, ep_api->OpSchema_GetTypeConstraintCount, schema) == 1);
    CHECK(GET(size_t, ep_api->OpSchema_GetNumInputs, schema) == 2 &&
          GET(size_t, ep_api->OpSchema_GetNumOutputs, schema) == 1);
    SAME_TEXT(GET(const char*, ep_api->OpSchema_GetInputName, schema, 1), "shape");
    SAME_TEXT(GET(const char*, ep_api->OpSchema_GetOutputName, schema, 0), "reshaped");
    const OrtOpSchemaTypeConstraint* t =
        GET(const OrtOpSchemaTypeConstraint*, ep_api->OpSchema_GetTypeConstraint, schema, 0);
    CHECK(GET(const OrtOpSchemaTypeConstraint*, ep_api->OpSchema_GetInputTypeConstraint, schema, 0) == t);
    CHECK(GET(const OrtOpSchemaTypeConstraint*, ep_api->OpSchema_GetOutputTypeConstraint, schema, 0) == t);
    SAME_TEXT(GET(const char*, ep_api->OpSchemaTypeConstraint_GetTypeParamName, t), "T");
    const char* const* types;
    const size_t* places;
    CHECK(GET(size_t, ep_api->OpSchemaTypeConstraint_GetAllowedTypes, t, &types) == 16 &&
          !strncmp(types[0], "tensor(", 7));
    CHECK(GET(size_t, ep_api->OpSchemaTypeConstraint_GetInputIndices, t, &places) == 1 && places[0] == 0);
    CHECK(GET(size_t, ep_api->OpSchemaTypeConstraint_GetOutputIndices, t, &places) == 1 && places[0] == 0);
    ep_api->ReleaseOpSchema(schema);
}
#endif

ABI(a_vendors_provider_is_not_in_this_build) {
    OrtCUDAProviderOptionsV2* cuda;
    FAILS_SAYING(ORT_FAIL, "CUDA execution provider is not enabled in this build",
                 api->CreateCUDAProviderOptions(&cuda));
    FAILS(ORT_FAIL, api->SessionOptionsAppendExecutionProvider_CUDA(new_options(), &(OrtCUDAProviderOptions){0}));
    FAILS(ORT_FAIL, api->SetCurrentGpuDeviceId(0));
    FAILS(ORT_INVALID_ARGUMENT, api->SessionOptionsAppendExecutionProvider(new_options(), "QNN", NULL, NULL, 0));
}

PYORT(a_vendors_slot_names_the_plugin_to_install) {
    FAILS_SAYING(ORT_FAIL, "onnxruntime-ep-openvino",
                 api->SessionOptionsAppendExecutionProvider_OpenVINO_V2(new_options(), NULL, NULL, 0));
}
