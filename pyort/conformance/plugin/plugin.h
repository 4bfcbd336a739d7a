/* A plugin for tests, with two providers on one make-believe device.
 *
 * The device keeps every byte inverted, so a missing copy gives wrong numbers. "TestFusing" compiles chains of Add, Mul
 * and Neg on floats of equal shapes, and writes and loads context models. "TestKernels" has a kernel for Neg, Add, Mul
 * (which prepacks), Reshape (whose shape is on the host) and control flow.
 *
 * Options: fail=<function> returns an error there, claim=overlap claims nodes twice, capture=1 records runs, and
 * memcpy=0 leaves the copy kernels out. Whatever it is told, it notes in a journal that tests read. */
#pragma once

#include <onnxruntime_c_api.h>
#include <stdio.h>

#define TRY(...) ({ OrtStatus* status_ = (__VA_ARGS__); if (status_) return status_; })
/* Calls a slot whose last parameter is a `TYPE*`, and gives what it wrote there. Returns an error. */
#define ASK(TYPE, FUNCTION, ...) ({ TYPE got_; TRY(FUNCTION(__VA_ARGS__, &got_)); got_; })
#define EXPECT(...) ({ if (!(__VA_ARGS__)) return api->CreateStatus(ORT_EP_FAIL, "not true: " #__VA_ARGS__); })
#define NEW(TYPE, ...) ((TYPE*)memcpy(malloc(sizeof(TYPE)), &(TYPE){__VA_ARGS__}, sizeof(TYPE)))
#define EXPORT __attribute__((visibility("default")))

enum { VENDOR = 0xBE57, MOST = 32, MOST_AXES = 8 };

extern const OrtApi* api;
extern const OrtEpApi* ep_api;
extern OrtMemoryInfo *device_memory, *pinned_memory, *read_only_memory;

__attribute__((format(printf, 1, 2))) void note(const char* format, ...);

typedef struct {
    char operation; /* '+', '*' or '-' */
    const float *a, *b;
    float* out;
    size_t count;
} Command;

typedef struct {
    OrtEp base;
    const char* name;
    const OrtLogger* logger;
    OrtKernelRegistry* registry;
    OrtEpContextConfig* context_config;
    char fail[64], context_path[1024];
    bool overlaps, captures, writes_context, embeds, declines_callbacks;
    int graph_id, captured_id, runs, command_count;
    Command commands[MOST];
} Ep;

/* device.c */
float flipped(float x);
void submit(Ep* ep, Command command);
void execute(Command command);
void describe_device_functions(OrtEpFactory* factory);
OrtStatus* shape_of(const OrtValue* value, int64_t dims[MOST_AXES], size_t* rank, size_t* count);

/* fusing.c, kernels.c and inspection.c */
void describe_fusing(Ep* ep);
OrtStatus* describe_kernels(Ep* ep, bool has_copies);
OrtStatus* inspect_graph(const OrtGraph* graph);
OrtStatus* failure_at(const Ep* ep, const char* function);
