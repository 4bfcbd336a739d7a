/* The provider that compiles. A program is text: its input count, its steps, and the registers of its outputs. */
#include "plugin.h"

typedef const OrtValueInfo* Info;

typedef struct {
    OrtNodeComputeInfo base;
    Ep* ep;
    char text[512];
} Program;

static OrtStatus* operation_of(const OrtNode* node, char* operation) {
    const char* op_type = ASK(const char*, api->Node_GetOperatorType, node);
    *operation = !strcmp(op_type, "Add")         ? '+'
                 : !strcmp(op_type, "Mul")       ? '*'
                 : !strcmp(op_type, "Neg")       ? '-'
                 : !strcmp(op_type, "EPContext") ? 'c'
                                                 : 0;
    return NULL;
}

/* Claims each unbroken run of nodes that it knows. */
static OrtStatus* capability(OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
    const OrtNode* nodes[MOST];
    size_t count = ASK(size_t, api->Graph_GetNumNodes, graph);
    if (count > MOST) return NULL;
    TRY(failure_at((Ep*)self, "GetCapability"));
    TRY(inspect_graph(graph));
    TRY(api->Graph_GetNodes(graph, nodes, count));
    for (size_t first = 0, end; first < count; first = end > first ? end : first + 1) {
        for (end = first; end < count; end++) {
            char operation = ASK(char, operation_of, nodes[end]);
            const char* owner = ASK(const char*, api->Node_GetEpName, nodes[end]);
            if (!operation || (owner && *owner && !((Ep*)self)->overlaps) || (operation == 'c' && end > first)) break;
            if (operation == 'c') { end++; break; }
        }
        if (end > first)
            TRY(ep_api->EpGraphSupportInfo_AddNodesToFuse(support, nodes + first, end - first,
                                                          &(OrtNodeFusionOptions){23, false}));
    }
    return NULL;
}

static OrtStatus* register_of(const char** names, size_t count, Info value, size_t* found) {
    const char* name = ASK(const char*, api->GetValueInfoName, value);
    for (*found = 0; *found < count && strcmp(names[*found], name); ++*found) {}
    EXPECT(*found < count);
    return NULL;
}

static OrtStatus* translate(const OrtGraph* graph, const OrtNode* fused, char* text) {
    const char* names[2 * MOST];
    const OrtNode* nodes[MOST];
    Info values[MOST];
    size_t known = ASK(size_t, api->Node_GetNumInputs, fused), count = ASK(size_t, api->Graph_GetNumNodes, graph);
    TRY(api->Graph_GetInputs(graph, values, ASK(size_t, api->Graph_GetNumInputs, graph)));
    TRY(api->Node_GetInputs(fused, values, known));
    for (size_t i = 0; i < known; i++) names[i] = ASK(const char*, api->GetValueInfoName, values[i]);
    text += sprintf(text, "%zu", known);
    TRY(api->Graph_GetNodes(graph, nodes, count));
    for (size_t i = 0; i < count; i++) {
        size_t inputs = ASK(size_t, api->Node_GetNumInputs, nodes[i]);
        TRY(api->Node_GetInputs(nodes[i], values, inputs));
        text += sprintf(text, " %c%zu,%zu", ASK(char, operation_of, nodes[i]),
                        ASK(size_t, register_of, names, known, values[0]),
                        ASK(size_t, register_of, names, known, values[inputs - 1]));
        TRY(api->Node_GetOutputs(nodes[i], values, 1));
        names[known++] = ASK(const char*, api->GetValueInfoName, values[0]);
    }
    TRY(api->Graph_GetOutputs(graph, values, count = ASK(size_t, api->Graph_GetNumOutputs, graph)));
    for (size_t i = 0; i < count; i++)
        text += sprintf(text, " =%zu,0", ASK(size_t, register_of, names, known, values[i]));
    return note("%zu outputs", count), NULL;
}

static void beside(const char* model, const char* name, char path[2048]) {
    const char* slash = strrchr(model, '/');
    snprintf(path, 2048, "%.*s%s", slash ? (int)(slash + 1 - model) : 0, model, name);
}

static OrtStatus* load_context(Ep* ep, const OrtGraph* graph, const OrtNode* node, char text[512]) {
    int64_t embeds;
    (void)ASK(size_t, api->ReadOpAttr, ASK(const OrtOpAttr*, api->Node_GetAttributeByName, node, "embed_mode"),
              ORT_OP_ATTR_INT, &embeds, 8);
    text[ASK(size_t, api->ReadOpAttr, ASK(const OrtOpAttr*, api->Node_GetAttributeByName, node, "ep_cache_context"),
             ORT_OP_ATTR_STRING, text, 511)] = 0;
    note("loaded a context");
    if (embeds) return NULL;
    OrtReadNamedBufferFunc read;
    void *state = ASK(void*, ep_api->EpContextConfigGetEpContextDataReadFunc, ep->context_config, &read), *content;
    if (read) {
        OrtAllocator* allocator;
        TRY(api->GetAllocatorWithDefaultOptions(&allocator));
        size_t size = ASK(size_t, read, state, text, allocator, &content);
        snprintf(text, 512, "%.*s", (int)size, (char*)content);
        return api->AllocatorFree(allocator, content);
    }
    char path[2048];
    const char* model = ASK(const char*, api->Graph_GetModelPath, graph);
    beside(*model ? model : ep->context_path, text, path);
    FILE* file = fopen(path, "r");
    EXPECT(file && fgets(text, 512, file) && !fclose(file));
    return NULL;
}

static OrtStatus* names_of(const Info* values, size_t count, const char** names) {
    for (size_t i = 0; i < count; i++) names[i] = ASK(const char*, api->GetValueInfoName, values[i]);
    return NULL;
}

static OrtStatus* save_context(Ep* ep, const OrtGraph* graph, const OrtNode* fused, const char* text, OrtNode** out) {
    const char *name = ASK(const char*, api->Node_GetName, fused), *inputs[MOST], *outputs[MOST];
    OrtWriteNamedBufferFunc write;
    void* state = ASK(void*, ep_api->EpContextConfigGetEpContextDataWriteFunc, ep->context_config, &write);
    if (!ep->embeds && write) {
        TRY(write(state, name, text, strlen(text)));
    } else if (!ep->embeds) {
        char path[2048];
        beside(*ep->context_path ? ep->context_path : ASK(const char*, api->Graph_GetModelPath, graph), name, path);
        FILE* file = fopen(path, "w");
        EXPECT(file && fputs(text, file) >= 0 && !fclose(file));
    }
    const char* payload = ep->embeds ? text : name;
    OrtOpAttr* attributes[] = {
        ASK(OrtOpAttr*, api->CreateOpAttr, "ep_cache_context", payload, (int)strlen(payload), ORT_OP_ATTR_STRING),
        ASK(OrtOpAttr*, api->CreateOpAttr, "embed_mode", &(int64_t){ep->embeds}, 1, ORT_OP_ATTR_INT),
        ASK(OrtOpAttr*, api->CreateOpAttr, "source", ep->name, (int)strlen(ep->name), ORT_OP_ATTR_STRING),
    };
    Info values[MOST];
    size_t input_count = ASK(size_t, api->Node_GetNumInputs, fused),
           output_count = ASK(size_t, api->Node_GetNumOutputs, fused);
    TRY(api->Node_GetInputs(fused, values, input_count) ?: names_of(values, input_count, inputs));
    TRY(api->Node_GetOutputs(fused, values, output_count) ?: names_of(values, output_count, outputs));
    TRY(api->GetModelEditorApi()->CreateNode("EPContext", "com.microsoft", name, inputs, input_count, outputs,
                                             output_count, attributes, 3, out));
    for (int i = 0; i < 3; i++) api->ReleaseOpAttr(attributes[i]);
    return NULL;
}

static OrtStatus* create_state(OrtNodeComputeInfo* self, OrtNodeComputeContext* context, void** state) {
    EXPECT(*ep_api->NodeComputeContext_NodeName(context));
    return note("+state"), *state = self, NULL;
}

static void release_state(OrtNodeComputeInfo*, void*) { note("-state"); }

static OrtStatus* compute(OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    Program* program = (Program*)self;
    TRY(failure_at(program->ep, "Compute"));
    const float* registers[2 * MOST];
    int64_t dims[MOST_AXES];
    char* text;
    size_t inputs = strtoul(program->text, &text, 10), known = inputs, rank, count, outputs = 0, a, b;
    EXPECT(ASK(size_t, api->KernelContext_GetInputCount, context) == inputs);
    for (size_t i = 0; i < inputs; i++) {
        const OrtValue* input = ASK(const OrtValue*, api->KernelContext_GetInput, context, i);
        TRY(shape_of(input, dims, &rank, &count));
        registers[i] = ASK(const void*, api->GetTensorData, input);
    }
    char operation;
    for (int used; sscanf(text, " %c%zu,%zu%n", &operation, &a, &b, &used) == 3; text += used) {
        if (operation == '=') {
            OrtValue* output = ASK(OrtValue*, api->KernelContext_GetOutput, context, outputs++, dims, rank);
            memcpy(ASK(void*, api->GetTensorMutableData, output), registers[a], count * 4);
        } else {
            float* result = malloc(count * 4);
            execute((Command){operation, registers[a], registers[b], result, count});
            registers[known++] = result;
        }
    }
    while (known > inputs) free((void*)registers[--known]);
    if (ASK(void*, api->KernelContext_GetGPUComputeStream, context)) note("compute on a stream");
    return NULL;
}

static OrtStatus* compile(OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
                          OrtNodeComputeInfo** infos, OrtNode** context_nodes) {
    Ep* ep = (Ep*)self;
    TRY(failure_at(ep, "Compile"));
    for (size_t i = 0; i < count; i++) {
        Program* program = NEW(Program, {23, create_state, compute, release_state}, ep, "");
        const OrtNode* nodes[MOST];
        TRY(api->Graph_GetNodes(graphs[i], nodes, ASK(size_t, api->Graph_GetNumNodes, graphs[i])));
        TRY(ASK(char, operation_of, nodes[0]) == 'c' ? load_context(ep, graphs[i], nodes[0], program->text)
                                                     : translate(graphs[i], fused[i], program->text));
        if (ep->writes_context) TRY(save_context(ep, graphs[i], fused[i], program->text, &context_nodes[i]));
        infos[i] = &program->base;
        note("+program");
    }
    return NULL;
}

static void release_programs(OrtEp*, OrtNodeComputeInfo** infos, size_t count) {
    while (count--) note("-program"), free(infos[count]);
}

static const char* compatibility(OrtEp*, const OrtGraph*) { return "format 1"; }

#if ORT_API_VERSION >= 31
static OrtStatus* callback_support(const OrtEp* self, uint32_t* flags) {
    bool declines = ((const Ep*)self)->declines_callbacks;
    *flags = declines ? 0 : OrtEpContextDataCallbackSupportFlags_READ | OrtEpContextDataCallbackSupportFlags_WRITE;
    return NULL;
}
#endif

void describe_fusing(Ep* ep) {
#if ORT_API_VERSION >= 31
    ep->base.GetEpContextDataCallbackSupport = callback_support;
#endif
    ep->base.GetCapability = capability;
    ep->base.Compile = compile;
    ep->base.ReleaseNodeComputeInfos = release_programs;
    ep->base.GetCompiledModelCompatibilityInfo = compatibility;
}
