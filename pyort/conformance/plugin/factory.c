/* The library's entry points, and what the two providers have in common. */
#include <pthread.h>
#include <stdarg.h>

#include "plugin.h"

const OrtApi* api;
const OrtEpApi* ep_api;
OrtMemoryInfo *device_memory, *pinned_memory, *read_only_memory;

static char journal[1 << 18];
static size_t journal_length;
static pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;

void note(const char* format, ...) {
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&journal_lock);
    if (journal_length + sizeof line + 2 < sizeof journal)
        journal_length += sprintf(journal + journal_length, "[%s]", line);
    pthread_mutex_unlock(&journal_lock);
}

/* How often something was noted. With NULL, it forgets everything. */
EXPORT int times_noted(const char* line) {
    char entry[520];
    int count = 0;
    if (!line) return journal[journal_length = 0] = 0;
    snprintf(entry, sizeof entry, "[%s]", line);
    for (const char* at = journal; (at = strstr(at, entry)); at++) count++;
    return count;
}

typedef struct {
    OrtEpFactory base;
    const char* name;
    OrtHardwareDevice* hardware;
} Factory;

OrtStatus* failure_at(const Ep* ep, const char* function) {
    return strcmp(ep->fail, function) ? NULL : api->CreateStatus(ORT_EP_FAIL, "it was told to fail");
}

static const char* factory_name(const OrtEpFactory* self) { return ((const Factory*)self)->name; }
static const char* vendor(const OrtEpFactory*) { return "Tests"; }
static uint32_t vendor_id(const OrtEpFactory*) { return VENDOR; }
static const char* version(const OrtEpFactory*) { return "1.2.3"; }
static const char* ep_name(const OrtEp* self) { return ((const Ep*)self)->name; }

/* The fusing provider takes the CPU as its hardware, and the other makes up an NPU. */
static OrtStatus* supported_devices(OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t count,
                                    OrtEpDevice** devices, size_t, size_t* found) {
    Factory* factory = (Factory*)self;
    const OrtHardwareDevice* chosen = NULL;
    for (size_t i = 0; i < count; i++)
        if (api->HardwareDevice_Type(hardware[i]) == OrtHardwareDeviceType_CPU) chosen = hardware[i];
    if (!strcmp(factory->name, "TestKernels")) {
        TRY(ep_api->CreateHardwareDevice(OrtHardwareDeviceType_NPU, VENDOR, 7, "Tests", NULL, &factory->hardware));
        chosen = factory->hardware;
    }
    OrtKeyValuePairs *options, *config;
    api->CreateKeyValuePairs(&options);
    api->AddKeyValuePair(options, "flavour", "plain");
    TRY(ep_api->GetEnvConfigEntries(&config));
    if (api->GetKeyValue(config, "allow_virtual_devices")) note("virtual devices");
    ep_api->ReleaseEpDevice(ASK(OrtEpDevice*, ep_api->CreateEpDevice, self, chosen, NULL, NULL));
    TRY(ep_api->CreateEpDevice(self, chosen, NULL, options, devices));
    api->ReleaseKeyValuePairs(options);
    api->ReleaseKeyValuePairs(config);
    *found = 1;
    if (getenv("TEST_WITHOUT_DEVICE_MEMORY")) return NULL;
    TRY(ep_api->EpDevice_AddAllocatorInfo(*devices, device_memory));
    TRY(ep_api->EpDevice_AddAllocatorInfo(*devices, pinned_memory));
    return ep_api->EpDevice_AddAllocatorInfo(*devices, read_only_memory);
}

static OrtStatus* run_start(OrtEp* self, const OrtRunOptions* options) {
    Ep* ep = (Ep*)self;
    const char* id = api->GetRunConfigEntry(options, "gpu_graph_id");
    if (ep->captures) ep->graph_id = id ? atoi(id) : 0;
    if (ep->captures && ep->graph_id >= 0) ep->command_count = 0;
    note("run start");
    return failure_at(ep, "OnRunStart");
}

/* Like real ones, it captures only its second run. */
static OrtStatus* run_end(OrtEp* self, const OrtRunOptions*, bool) {
    Ep* ep = (Ep*)self;
    if (ep->captures && ep->graph_id >= 0 && ++ep->runs % 2 == 0) ep->captured_id = ep->graph_id;
    return note("run end"), NULL;
}

static bool captures(const OrtEp* self) { return ((const Ep*)self)->captures; }
static bool is_captured(const OrtEp* self, int id) { return ((const Ep*)self)->captured_id == id; }

static OrtStatus* replay(OrtEp* self, int id) {
    Ep* ep = (Ep*)self;
    for (int i = 0; i < ep->command_count; i++) execute(ep->commands[i]);
    return note("replay %d", id), NULL;
}

static OrtStatus* release_graph(OrtEp* self, int id) {
    if (((Ep*)self)->captured_id == id) ((Ep*)self)->captured_id = -2;
    return note("release graph %d", id), NULL;
}

static OrtStatus* set_options(OrtEp*, const char* const* keys, const char* const* values, size_t count) {
    for (size_t i = 0; i < count; i++) note("%s=%s", keys[i], values[i]);
    return NULL;
}

static OrtStatus* synchronize(OrtEp*) { return note("sync"), NULL; }
static OrtStatus* initialized(OrtEp*) { return note("initialized"), NULL; }
static void release_profiler(OrtEpProfilerImpl* self) { free(self); }
static OrtStatus* start_profiling(OrtEpProfilerImpl*, int64_t) { return NULL; }
static OrtStatus* start_event(OrtEpProfilerImpl*, uint64_t) { return NULL; }

static OrtStatus* stop_event(OrtEpProfilerImpl*, uint64_t, const OrtProfilingEvent* event) {
    if (ASK(OrtProfilingEventCategory, ep_api->ProfilingEvent_GetCategory, event) == OrtProfilingEventCategory_NODE)
        note("timed");
    return NULL;
}

static OrtStatus* end_profiling(OrtEpProfilerImpl*, OrtProfilingEventsContainer* container) {
    OrtProfilingEvent* event = ASK(OrtProfilingEvent*, ep_api->CreateProfilingEvent, OrtProfilingEventCategory_KERNEL,
                                   1, 2, "on the device", 30, 40, (const char*[]){"unit"}, (const char*[]){"first"}, 1);
    EXPECT(!strcmp(ASK(const char*, ep_api->ProfilingEvent_GetName, event), "on the device"));
    EXPECT(!strcmp(ASK(const char*, ep_api->ProfilingEvent_GetArgValue, event, "unit"), "first"));
    EXPECT(ASK(int64_t, ep_api->ProfilingEvent_GetTimestampUs, event) == 30);
    EXPECT(ASK(int64_t, ep_api->ProfilingEvent_GetDurationUs, event) == 40);
    TRY(ep_api->ProfilingEventsContainer_AddEvents(container, (const OrtProfilingEvent*[]){event}, 1));
    ep_api->ReleaseProfilingEvent(event);
    return NULL;
}

static OrtStatus* create_profiler(OrtEp*, OrtEpProfilerImpl** out) {
    *out = NEW(OrtEpProfilerImpl, 25, release_profiler, start_profiling, start_event, stop_event, end_profiling);
    return NULL;
}

static const char* setting(const OrtKeyValuePairs* entries, const char* prefix, const char* name) {
    char key[128];
    snprintf(key, sizeof key, "%s%s", prefix, name);
    return api->GetKeyValue(entries, key) ?: "";
}

static OrtStatus* create_ep(OrtEpFactory* self, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                            const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** out) {
    const char* name = factory_name(self);
    bool fuses = !strcmp(name, "TestFusing");
    const char* own = fuses ? "ep.testfusing." : "ep.testkernels.";
    OrtKeyValuePairs* entries = ASK(OrtKeyValuePairs*, api->GetSessionOptionsConfigEntries, options);
    if (!strcmp(setting(entries, own, "fail"), "CreateEp"))
        return api->CreateStatus(ORT_EP_FAIL, "it was told to fail");
    Ep* ep = NEW(Ep, .name = name, .logger = logger, .captured_id = -2, .overlaps = *setting(entries, own, "claim"),
                 .captures = *setting(entries, own, "capture"),
                 .declines_callbacks = *setting(entries, own, "no_callbacks"),
                 .writes_context = *setting(entries, "ep.", "context_enable") == '1',
                 .embeds = *setting(entries, "ep.", "context_embed_mode") == '1');
    ep->base = (OrtEp){.ort_version_supported = ORT_API_VERSION,
                       .GetName = ep_name,
                       .OnRunStart = run_start,
                       .OnRunEnd = run_end,
                       .SetDynamicOptions = set_options,
                       .Sync = synchronize,
                       .OnSessionInitializationEnd = initialized,
                       .IsGraphCaptureEnabled = captures,
                       .IsGraphCaptured = is_captured,
                       .ReplayGraph = replay,
                       .ReleaseCapturedGraph = release_graph,
                       .CreateProfiler = create_profiler};
    snprintf(ep->fail, sizeof ep->fail, "%s", setting(entries, own, "fail"));
    snprintf(ep->context_path, sizeof ep->context_path, "%s", setting(entries, "ep.", "context_file_path"));
    const void* source;
    size_t source_size = ASK(size_t, ep_api->SessionOptionsGetWeightlessSourceModelBuffer, options, &source);
    if (source) note("source of %zu", source_size);
    TRY(ep_api->SessionOptionsGetEpContextConfig(options, &ep->context_config));
    note("+ep"), note("flavour %s", setting(entries, own, "flavour"));
    if (*setting(entries, "ep.", "enable_weightless") == '1') note("weightless");
    if (fuses) describe_fusing(ep);
    else TRY(describe_kernels(ep, *setting(entries, own, "memcpy") != '0'));
    api->ReleaseKeyValuePairs(entries);
    *out = &ep->base;
    if (ASK(OrtLoggingLevel, api->Logger_GetLoggingSeverityLevel, logger) > ORT_LOGGING_LEVEL_INFO) return NULL;
    return api->Logger_LogMessage(logger, ORT_LOGGING_LEVEL_INFO, "the plugin has started", __FILE__, __LINE__,
                                  __func__);
}

static void release_ep(OrtEpFactory*, OrtEp* self) {
    ep_api->ReleaseKernelRegistry(((Ep*)self)->registry);
    ep_api->ReleaseEpContextConfig(((Ep*)self)->context_config);
    note("-ep"), free(self);
}

static OrtStatus* validate(OrtEpFactory*, const OrtHardwareDevice* const*, size_t, const char* info,
                           OrtCompiledModelCompatibility* out) {
    *out = strcmp(info, "format 1") ? OrtCompiledModelCompatibility_EP_UNSUPPORTED
                                    : OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL;
    return NULL;
}

static OrtStatus* incompatibility(OrtEpFactory*, const OrtHardwareDevice*, OrtDeviceEpIncompatibilityDetails* details) {
    return ep_api->DeviceEpIncompatibilityDetails_SetDetails(details, OrtDeviceEpIncompatibility_MISSING_DEPENDENCY, 42,
                                                             "no driver");
}

static OrtStatus* describe_memory(const char* name, OrtDeviceMemoryType kind, OrtAllocatorType type,
                                  OrtMemoryInfo** out) {
    return api->CreateMemoryInfo_V2(name, OrtMemoryInfoDeviceType_GPU, VENDOR, 0, kind, 0, type, out);
}

static int factory_count;

EXPORT OrtStatus* CreateEpFactories(const char*, const OrtApiBase* base, const OrtLogger*, OrtEpFactory** factories,
                                    size_t, size_t* count) {
    api = base->GetApi(ORT_API_VERSION);
    ep_api = api->GetEpApi();
    if (!factory_count) {
        TRY(describe_memory("TestDevice", OrtDeviceMemoryType_DEFAULT, OrtDeviceAllocator, &device_memory));
        TRY(describe_memory("TestPinned", OrtDeviceMemoryType_HOST_ACCESSIBLE, OrtDeviceAllocator, &pinned_memory));
        TRY(describe_memory("TestWeights", OrtDeviceMemoryType_DEFAULT, OrtReadOnlyAllocator, &read_only_memory));
    }
    for (*count = 0; *count < 2; ++*count, factory_count++) {
        Factory* factory = NEW(Factory, .name = *count ? "TestKernels" : "TestFusing");
        factory->base = (OrtEpFactory){.ort_version_supported = ORT_API_VERSION,
                                       .GetName = factory_name,
                                       .GetVendor = vendor,
                                       .GetVendorId = vendor_id,
                                       .GetVersion = version,
                                       .GetSupportedDevices = supported_devices,
                                       .CreateEp = create_ep,
                                       .ReleaseEp = release_ep,
                                       .ValidateCompiledModelCompatibilityInfo = validate,
                                       .GetHardwareDeviceIncompatibilityDetails = incompatibility};
        describe_device_functions(&factory->base);
        factories[*count] = &factory->base;
    }
    return NULL;
}

EXPORT OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
    ep_api->ReleaseHardwareDevice(((Factory*)factory)->hardware);
    if (!--factory_count)
        api->ReleaseMemoryInfo(device_memory), api->ReleaseMemoryInfo(pinned_memory),
            api->ReleaseMemoryInfo(read_only_memory);
    return note("-factory"), free(factory), NULL;
}
