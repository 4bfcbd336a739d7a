/* The provider that has a kernel for each operator. */
#include "plugin.h"

OrtStatus* copy_tensors(OrtDataTransferImpl*, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                        size_t count);

typedef struct {
    OrtKernelImpl base;
    Ep* ep;
    char operation; /* that of a Command, 'r' for Reshape or 'm' for a copy */
    float* packed;
    OrtAllocator* packed_from;
} Kernel;

static OrtStatus* compute(OrtKernelImpl* self, OrtKernelContext* context) {
    Kernel* kernel = (Kernel*)self;
    TRY(failure_at(kernel->ep, "Compute"));
    const OrtValue* x = ASK(const OrtValue*, api->KernelContext_GetInput, context, 0);
    const float* other = kernel->packed;
    int64_t dims[MOST_AXES];
    size_t rank, count;
    TRY(shape_of(x, dims, &rank, &count));
    if (!other && ASK(size_t, api->KernelContext_GetInputCount, context) == 2) {
        const OrtValue* second = ASK(const OrtValue*, api->KernelContext_GetInput, context, 1);
        other = ASK(const void*, api->GetTensorData, second);
        if (kernel->operation == 'r')
            memcpy(dims, other, (rank = ASK(size_t, api->GetTensorSizeInBytes, second) / 8) * 8);
    }
    if (ASK(OrtValue*, api->KernelContext_GetPreallocatedOutput, context, 0)) note("the caller's output");
    OrtValue* y = ASK(OrtValue*, api->KernelContext_GetOutput, context, 0, dims, rank);
    if (ASK(OrtSyncStream*, api->KernelContext_GetSyncStream, context)) {
        EXPECT(!ASK(void*, api->KernelContext_GetResource, context, 1, 0));
        note("compute on a stream");
    }
    if (kernel->operation == 'm') note("copy kernel");
    if (kernel->operation == 'r' || kernel->operation == 'm') return copy_tensors(NULL, &x, &y, NULL, 1);
    submit(kernel->ep, (Command){kernel->operation, ASK(const void*, api->GetTensorData, x), other,
                                 ASK(void*, api->GetTensorMutableData, y), count});
    return NULL;
}

static OrtStatus* prepack(OrtKernelImpl* self, const OrtValue* weight, int index, OrtAllocator* allocator,
                          OrtSharedPrePackedWeightCache* cache, bool* is_packed) {
    Kernel* kernel = (Kernel*)self;
    if (!(*is_packed = kernel->operation == '*' && index == 1)) return NULL;
    size_t size = ASK(size_t, api->GetTensorSizeInBytes, weight);
    kernel->packed = memcpy(allocator->Alloc(allocator, size), ASK(const void*, api->GetTensorData, weight), size);
    kernel->packed_from = cache ? NULL : allocator;
    note("packed into %s", ASK(const char*, api->MemoryInfoGetName, allocator->Info(allocator)));
    return cache ? ep_api->SharedPrePackedWeightCache_StoreWeightData(cache, (void*[]){kernel->packed}, &size, 1)
                 : NULL;
}

static OrtStatus* use_shared(OrtKernelImpl* self, const void* const* buffers, const size_t*, size_t, int) {
    ((Kernel*)self)->packed = (float*)buffers[0];
    return note("shared weight"), NULL;
}

static void release(OrtKernelImpl* self) {
    Kernel* kernel = (Kernel*)self;
    if (kernel->packed_from) kernel->packed_from->Free(kernel->packed_from, kernel->packed);
    note("-kernel"), free(self);
}

static void release_loop(OrtLoopKernelHelper* self) { free(self); }
static void release_scan(OrtScanKernelHelper* self) { free(self); }

static OrtStatus* concatenate(OrtLoopKernelHelper*, void*, const OrtValue* const* parts, size_t count, void* out,
                              size_t size) {
    for (size_t i = 0; i < count; i++)
        memcpy((char*)out + i * size / count, ASK(const void*, api->GetTensorData, parts[i]), size / count);
    return NULL;
}

static OrtStatus* transpose(OrtScanKernelHelper*, const size_t*, size_t, const OrtValue*, OrtSyncStream*, OrtValue*) {
    return api->CreateStatus(ORT_NOT_IMPLEMENTED, "it scans only the first axis");
}

static OrtStatus* create_kernel(void* state, const OrtKernelInfo* info, OrtKernelImpl** out) {
    char operation = (char)(intptr_t)state;
    Ep* ep = (Ep*)ASK(const OrtEp*, ep_api->KernelInfo_GetEp, info);
    TRY(failure_at(ep, "CreateKernel"));
    if (operation == 'i') ep_api->ReleaseKernelImpl(ASK(OrtKernelImpl*, ep_api->CreateIfKernel, info));
    if (operation == 'i') return ep_api->CreateIfKernel(info, out);
    if (operation == 'l')
        return ep_api->CreateLoopKernel(info, NEW(OrtLoopKernelHelper, 24, release_loop, concatenate), out);
    if (operation == 's')
        return ep_api->CreateScanKernel(info, NEW(OrtScanKernelHelper, 24, release_scan, transpose), out);
    *out = &NEW(Kernel, {24, 0, compute, release, prepack, use_shared}, ep, operation, NULL, NULL)->base;
    return note("+kernel"), NULL;
}

static OrtStatus* capability(OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
    const OrtNode* nodes[MOST];
    size_t count = ASK(size_t, api->Graph_GetNumNodes, graph);
    if (count > MOST) return NULL;
    TRY(api->Graph_GetNodes(graph, nodes, count));
    for (size_t i = 0; i < count; i++) {
        const OrtKernelDef* definition =
            ASK(const OrtKernelDef*, ep_api->EpGraphSupportInfo_LookUpKernel, support, nodes[i]);
        const char* owner = ASK(const char*, api->Node_GetEpName, nodes[i]);
        if (!definition || (owner && *owner)) continue;
        int first, last = ASK(int, ep_api->KernelDef_GetSinceVersion, definition, &first);
        EXPECT(first <= last && !*ep_api->KernelDef_GetDomain(definition));
        EXPECT(!strcmp(ep_api->KernelDef_GetExecutionProvider(definition), ((Ep*)self)->name));
        note("%s reads %d and writes %d", ep_api->KernelDef_GetOperatorType(definition),
             ASK(OrtMemType, ep_api->KernelDef_GetInputMemType, definition, 1),
             ASK(OrtMemType, ep_api->KernelDef_GetOutputMemType, definition, 0));
        TRY(ep_api->EpGraphSupportInfo_AddSingleNode(support, nodes[i]));
    }
    return NULL;
}

static OrtStatus* registry_of(OrtEp* self, const OrtKernelRegistry** out) { return *out = ((Ep*)self)->registry, NULL; }

static OrtStatus* add_kernel(Ep* ep, const char* op_type, char operation, int host_inputs, bool writes_host) {
    OrtKernelDefBuilder* builder;
    const OrtDataType* floats = ASK(const OrtDataType*, ep_api->GetTensorDataType, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    TRY(ep_api->CreateKernelDefBuilder(&builder));
    TRY(ep_api->KernelDefBuilder_SetOperatorType(builder, op_type));
    TRY(ep_api->KernelDefBuilder_SetDomain(builder, ""));
    TRY(ep_api->KernelDefBuilder_SetSinceVersion(builder, 1, 30));
    TRY(ep_api->KernelDefBuilder_SetExecutionProvider(builder, ep->name));
    if (!strchr("ils", operation)) TRY(ep_api->KernelDefBuilder_AddTypeConstraint(builder, "T", &floats, 1));
    for (int index = 0; index < 2; index++)
        if (host_inputs >> index & 1) TRY(ep_api->KernelDefBuilder_SetInputMemType(builder, index, OrtMemTypeCPUInput));
    if (writes_host) TRY(ep_api->KernelDefBuilder_SetOutputMemType(builder, 0, OrtMemTypeCPUOutput));
    if (operation == 'r') TRY(ep_api->KernelDefBuilder_AddInputOutputAliases(builder, &(int){0}, &(int){0}, 1));
    if (operation == '-') TRY(ep_api->KernelDefBuilder_AddInputOutputMutableAliases(builder, &(int){0}, &(int){0}, 1));
    OrtKernelDef* definition = ASK(OrtKernelDef*, ep_api->KernelDefBuilder_Build, builder);
    TRY(ep_api->KernelRegistry_AddKernel(ep->registry, definition, create_kernel, (void*)(intptr_t)operation));
    ep_api->ReleaseKernelDef(definition);
    ep_api->ReleaseKernelDefBuilder(builder);
    return NULL;
}

OrtStatus* describe_kernels(Ep* ep, bool has_copies) {
    ep->base.GetCapability = capability;
    ep->base.GetKernelRegistry = registry_of;
    TRY(ep_api->CreateKernelRegistry(&ep->registry));
    TRY(add_kernel(ep, "Add", '+', 0, false) ?: add_kernel(ep, "Mul", '*', 0, false));
    TRY(add_kernel(ep, "Neg", '-', 0, false));
    TRY(add_kernel(ep, "Reshape", 'r', 2, false) ?: add_kernel(ep, "If", 'i', 1, false));
    TRY(add_kernel(ep, "Loop", 'l', 3, false) ?: add_kernel(ep, "Scan", 's', 0, false));
    return has_copies ? add_kernel(ep, "MemcpyFromHost", 'm', 1, false) ?: add_kernel(ep, "MemcpyToHost", 'm', 0, true)
                      : NULL;
}
