/* The device's memory, copies, streams and imports. */
#include "plugin.h"

float flipped(float x) {
    uint32_t bits;
    memcpy(&bits, &x, 4);
    bits = ~bits;
    memcpy(&x, &bits, 4);
    return x;
}

void execute(Command command) {
    for (size_t i = 0; i < command.count; i++) {
        float a = flipped(command.a[i]), b = command.b ? flipped(command.b[i]) : 0;
        command.out[i] = flipped(command.operation == '+' ? a + b : command.operation == '*' ? a * b : -a);
    }
}

void submit(Ep* ep, Command command) {
    if (ep->captures && ep->graph_id >= 0 && ep->command_count < MOST) ep->commands[ep->command_count++] = command;
    execute(command);
}

OrtStatus* shape_of(const OrtValue* value, int64_t dims[MOST_AXES], size_t* rank, size_t* count) {
    OrtTensorTypeAndShapeInfo* info = ASK(OrtTensorTypeAndShapeInfo*, api->GetTensorTypeAndShape, value);
    TRY(api->GetDimensionsCount(info, rank));
    TRY(api->GetDimensions(info, dims, *rank));
    TRY(api->GetTensorShapeElementCount(info, count));
    api->ReleaseTensorTypeAndShapeInfo(info);
    return NULL;
}

typedef struct {
    OrtAllocator base;
    const OrtMemoryInfo* info;
} Allocator;

static void* allocate(OrtAllocator* self, size_t size) {
    if (((Allocator*)self)->info == read_only_memory) note("read-only %zu", size);
    return aligned_alloc(64, (size + 63) / 64 * 64);
}
static void deallocate(OrtAllocator*, void* block) { free(block); }
static const OrtMemoryInfo* info_of(const OrtAllocator* self) { return ((const Allocator*)self)->info; }

static OrtStatus* create_allocator(OrtEpFactory*, const OrtMemoryInfo* info, const OrtKeyValuePairs*,
                                   OrtAllocator** out) {
    /* Plugins tell their kinds of memory apart by the handles that they listed. */
    if (info != device_memory && info != pinned_memory && info != read_only_memory)
        return api->CreateStatus(ORT_INVALID_ARGUMENT, "this is not a memory info of the plugin");
    *out = &NEW(Allocator, {.version = 23, .Alloc = allocate, .Free = deallocate, .Info = info_of}, info)->base;
    note("+allocator");
    return NULL;
}

static void release_allocator(OrtEpFactory*, OrtAllocator* allocator) { note("-allocator"), free(allocator); }

static bool is_ours(const OrtMemoryDevice* device) { return ep_api->MemoryDevice_GetVendorId(device) == VENDOR; }

static bool is_inverted(const OrtMemoryDevice* device) {
    return ep_api->MemoryDevice_AreEqual(device, ep_api->MemoryInfo_GetMemoryDevice(device_memory));
}

static bool can_copy(const OrtDataTransferImpl*, const OrtMemoryDevice* from, const OrtMemoryDevice* to) {
    const OrtMemoryDevice* other = is_ours(from) ? to : from;
    bool is_host = ep_api->MemoryDevice_GetDeviceType(other) == OrtMemoryInfoDeviceType_CPU &&
                   ep_api->MemoryDevice_GetMemoryType(other) == OrtDeviceMemoryType_DEFAULT &&
                   ep_api->MemoryDevice_GetDeviceId(other) == 0;
    return (is_ours(from) || is_ours(to)) && (is_ours(other) || is_host);
}

OrtStatus* copy_tensors(OrtDataTransferImpl*, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                        size_t count) {
    for (size_t i = 0; i < count; i++) {
        bool flips =
            is_inverted(ep_api->Value_GetMemoryDevice(from[i])) != is_inverted(ep_api->Value_GetMemoryDevice(to[i]));
        const unsigned char* source = ASK(const void*, api->GetTensorData, from[i]);
        unsigned char* target = ASK(void*, api->GetTensorMutableData, to[i]);
        for (size_t at = 0, size = ASK(size_t, api->GetTensorSizeInBytes, from[i]); at < size; at++)
            target[at] = flips ? ~source[at] : source[at];
        if (streams && streams[i]) {
            EXPECT(ep_api->SyncStream_GetImpl(streams[i]) == api->SyncStream_GetHandle(streams[i]));
            EXPECT(ep_api->GetSyncIdForLastWaitOnSyncStream(streams[i], streams[i]) <=
                   ep_api->SyncStream_GetSyncId(streams[i]));
            note("copy on a stream");
        }
    }
    return NULL;
}

static void release_transfer(OrtDataTransferImpl* self) { note("-transfer"), free(self); }

static OrtStatus* create_transfer(OrtEpFactory*, OrtDataTransferImpl** out) {
    *out = NEW(OrtDataTransferImpl, 23, release_transfer, can_copy, copy_tensors);
    note("+transfer");
    return NULL;
}

static void release_notification(OrtSyncNotificationImpl* self) { free(self); }
static OrtStatus* notify(OrtSyncNotificationImpl*) { return NULL; }
static OrtStatus* wait_on_device(OrtSyncNotificationImpl*, OrtSyncStream*) { return NULL; }
static void release_stream(OrtSyncStreamImpl* self) { note("-stream"), free(self); }
static void* stream_handle(OrtSyncStreamImpl* self) { return self; }
static OrtStatus* flush(OrtSyncStreamImpl*) { return NULL; }
static OrtStatus* stream_run_end(OrtSyncStreamImpl*) { return note("stream's run end"), NULL; }
static bool is_stream_aware(const OrtEpFactory*) { return true; }

static OrtStatus* create_notification(OrtSyncStreamImpl*, OrtSyncNotificationImpl** out) {
    *out = NEW(OrtSyncNotificationImpl, 23, release_notification, notify, wait_on_device, notify);
    return NULL;
}

static OrtStatus* create_stream(OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                OrtSyncStreamImpl** out) {
    *out = NEW(OrtSyncStreamImpl, 23, release_stream, stream_handle, create_notification, flush, stream_run_end);
    note("+stream");
    return NULL;
}

typedef OrtExternalResourceImporterImpl Importer;

static bool can_import_memory(const Importer*, OrtExternalMemoryHandleType type) {
    return type == ORT_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_HEAP;
}
static bool can_import_semaphore(const Importer*, OrtExternalSemaphoreType) { return true; }
static void release_memory(OrtExternalMemoryHandle* handle) { note("-memory"), free(handle); }
static void release_semaphore(OrtExternalSemaphoreHandle* handle) { note("-semaphore"), free(handle); }
static void release_importer(Importer* self) { note("-importer"), free(self); }

static OrtStatus* import_memory(Importer*, const OrtExternalMemoryDescriptor* description,
                                OrtExternalMemoryHandle** out) {
    *out = NEW(OrtExternalMemoryHandle, 24, NULL, *description, release_memory);
    return NULL;
}

static OrtStatus* tensor_from_memory(Importer*, const OrtExternalMemoryHandle* memory,
                                     const OrtExternalTensorDescriptor* tensor, OrtValue** out) {
    return api->CreateTensorWithDataAsOrtValue(
        pinned_memory, (char*)memory->descriptor.native_handle + tensor->offset_bytes, memory->descriptor.size_bytes,
        tensor->shape, tensor->rank, tensor->element_type, out);
}

static OrtStatus* import_semaphore(Importer*, const OrtExternalSemaphoreDescriptor* description,
                                   OrtExternalSemaphoreHandle** out) {
    *out = NEW(OrtExternalSemaphoreHandle, 24, NULL, *description, release_semaphore);
    return NULL;
}

static OrtStatus* use_semaphore(Importer*, OrtExternalSemaphoreHandle*, OrtSyncStream* stream, uint64_t value) {
    EXPECT(ep_api->SyncStream_GetImpl(stream));
    return note("semaphore %d", (int)value), NULL;
}

static OrtStatus* create_importer(OrtEpFactory*, const OrtEpDevice*, Importer** out) {
    *out = NEW(Importer, .ort_version_supported = 24, .CanImportMemory = can_import_memory,
               .ImportMemory = import_memory, .CreateTensorFromMemory = tensor_from_memory,
               .CanImportSemaphore = can_import_semaphore, .ImportSemaphore = import_semaphore,
               .WaitSemaphore = use_semaphore, .SignalSemaphore = use_semaphore, .Release = release_importer);
    return NULL;
}

static OrtStatus* init_graphics(OrtEpFactory*, const OrtEpDevice*, const OrtGraphicsInteropConfig* config) {
    return note("graphics %d", config->graphics_api), NULL;
}
static OrtStatus* deinit_graphics(OrtEpFactory*, const OrtEpDevice*) { return note("no graphics"), NULL; }

static OrtStatus* capacity(OrtEpFactory*, const OrtEpDevice*, OrtDeviceMemoryType, uint64_t* total,
                           uint64_t* available) {
    if (total) *total = 1000;
    if (available) *available = 600;
    return NULL;
}

void describe_device_functions(OrtEpFactory* factory) {
    factory->CreateAllocator = create_allocator;
    factory->ReleaseAllocator = release_allocator;
    factory->CreateDataTransfer = create_transfer;
    factory->IsStreamAware = is_stream_aware;
    factory->CreateSyncStreamForDevice = create_stream;
    factory->CreateExternalResourceImporterForDevice = create_importer;
    factory->InitGraphicsInterop = init_graphics;
    factory->DeinitGraphicsInterop = deinit_graphics;
    factory->GetDeviceMemoryCapacity = capacity;
}
