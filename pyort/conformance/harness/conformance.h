/* The words in which conformance cases are written. A family is one file in ../families, and becomes one program.
 *
 *     MODEL(negate, g(float[2] x) => (float[2] y) { y = Neg(x) })
 *
 *     ABI(a_run_negates) {
 *         OrtValue* y = run_xy(open_session(&negate, NULL), FLOATS(SHAPE(2), 1, -2));
 *         HOLDS(float, y, -1, 2);
 *     }
 *
 * Each case has a process of its own and ends at its first failure, so it need not release what it does not test.
 * Guard what is newer than API version 24 with `#if ORT_API_VERSION >= N`, and begin such a case with needs_version(N).
 */
#pragma once

#include <onnxruntime_c_api.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The library under test. */
extern const OrtApiBase* api_base;
extern const OrtApi* api;

/* ---- Cases and models ---- */

/* What programs may expect of any library with this ABI. ONNX Runtime must pass it. */
#define ABI(NAME) CASE_("abi", NAME)
/* What only pyort promises. ONNX Runtime may fail it, or crash. */
#define PYORT(NAME) CASE_("pyort", NAME)

/* A model in ONNX's text syntax. Without a `<...>` header it has IR version 10, opset 21 and ai.onnx.ml 3. */
#define MODEL(NAME, ...) MODEL_(NAME, "onnx", #__VA_ARGS__)
/* A ModelProto in protobuf's text format, for the fields that the other syntax lacks. */
#define MODEL_PROTO(NAME, ...) MODEL_(NAME, "protobuf", #__VA_ARGS__)

typedef struct Case {
    const char *kind, *name;
    void (*run)(void);
    struct Case* next;
} Case;

typedef struct Model {
    const char *name, *syntax, *text;
    struct Model* next;
} Model;

void add_case(Case* added);
void add_model(Model* added);

#define CASE_(KIND, NAME)                                                \
    static void case_##NAME(void);                                       \
    __attribute__((constructor)) static void add_case_##NAME(void) {     \
        static Case added = {KIND, #NAME, case_##NAME, NULL};            \
        add_case(&added);                                                \
    }                                                                    \
    static void case_##NAME(void)

#define MODEL_(NAME, SYNTAX, TEXT)                   \
    static Model NAME = {#NAME, SYNTAX, TEXT, NULL}; \
    __attribute__((constructor)) static void add_model_##NAME(void) { add_model(&NAME); }

/* Skips the case if the library is older. */
void needs_version(uint32_t api_version);

/* A symbol that the library must export. */
void* exported(const char* name);

const char* model_path(const Model* model);
void* model_bytes(const Model* model, size_t* size);
/* A path in a folder that is thrown away. It is distinct for each case. */
const char* scratch_path(const char* name);
/* The library built from ../plugin. */
const char* plugin_path(void);
const char* file_text(const char* path);

/* ---- Checks ---- */

#define STRING_(TEXT) #TEXT
#define WHERE_(LINE) __FILE__ ":" STRING_(LINE)
#define HERE WHERE_(__LINE__)

#define CHECK(...) ((__VA_ARGS__) ? (void)0 : fail(HERE, "not true: %s", #__VA_ARGS__))
#define OK(...) check_status(HERE, (__VA_ARGS__), ORT_OK, "")
#define FAILS(CODE, ...) check_status(HERE, (__VA_ARGS__), CODE, "")
/* The message must contain TEXT. */
#define FAILS_SAYING(CODE, TEXT, ...) check_status(HERE, (__VA_ARGS__), CODE, TEXT)
#define SAME_TEXT(ACTUAL, EXPECTED) check_text(HERE, ACTUAL, EXPECTED)
/* The tensor's elements are exactly these. */
#define HOLDS(TYPE, TENSOR, ...) check_bytes(HERE, TENSOR, (TYPE[]){__VA_ARGS__}, sizeof((TYPE[]){__VA_ARGS__}))
#define HAS_SHAPE(TENSOR, ...) check_shape(HERE, TENSOR, __VA_ARGS__)
/* Calls a slot whose last parameter is a `TYPE*`, and gives what it wrote there. */
#define GET(TYPE, FUNCTION, ...)                   \
    ({                                             \
        TYPE got_;                                 \
        memset(&got_, 0x5A, sizeof got_);          \
        OK(FUNCTION(__VA_ARGS__, &got_));          \
        got_;                                      \
    })

enum { ANY_ERROR = -1 }; /* a CODE, where programs can't rely on a particular one */

__attribute__((noreturn, format(printf, 2, 3))) void fail(const char* where, const char* format, ...);
void check_status(const char* where, OrtStatus* status, int code, const char* text);
void check_text(const char* where, const char* actual, const char* expected);
void check_bytes(const char* where, const OrtValue* tensor, const void* expected, size_t size);
void check_shape(const char* where, const OrtValue* tensor, const int64_t* shape, size_t rank);

/* ---- Objects that most cases need ---- */

/* Each is two arguments: an array and its length. */
#define SHAPE(...) (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)
#define SCALAR NULL, 0
#define NAMES(...) ((const char*[]){__VA_ARGS__})
#define VALUES(...) ((const OrtValue*[]){__VA_ARGS__})

#define ELEMENT(NAME) ONNX_TENSOR_ELEMENT_DATA_TYPE_##NAME
#define FLOATS(DIMS, ...) new_tensor(ELEMENT(FLOAT), DIMS, (float[]){__VA_ARGS__})
#define INT64S(DIMS, ...) new_tensor(ELEMENT(INT64), DIMS, (int64_t[]){__VA_ARGS__})
#define STRINGS(DIMS, ...) new_tensor(ELEMENT(STRING), DIMS, NAMES(__VA_ARGS__))

/* Made on first use, and logs only fatal errors. */
OrtEnv* shared_env(void);
OrtAllocator* default_allocator(void);
const OrtMemoryInfo* cpu_memory(void);
OrtSessionOptions* new_options(void);
OrtSession* open_session(const Model* model, const OrtSessionOptions* options);
/* A copy of `elements`, in memory of the default allocator. */
OrtValue* new_tensor(ONNXTensorElementDataType type, const int64_t* shape, size_t rank, const void* elements);
void* data_of(const OrtValue* tensor);
/* Runs a model whose input is `x`, for its output `y`. */
OrtStatus* try_xy(OrtSession* session, const OrtRunOptions* options, const OrtValue* x, OrtValue** y);
OrtValue* run_xy(OrtSession* session, const OrtValue* x);

/* One of the figures of AllocatorGetStats. */
long long figure(const OrtAllocator* allocator, const char* name);

/* A caller's own CPU allocator, which counts. */
typedef struct {
    OrtAllocator base;
    int allocations, frees;
    void* last;
} CountingAllocator;
CountingAllocator counting_allocator(void);

/* An OrtLoggingFunction whose parameter is a Log. */
typedef struct {
    int lines;
    OrtLoggingLevel last_severity;
    char text[1 << 16]; /* "logid: message" lines, as many as fit */
} Log;
void ORT_API_CALL record_line(void* log, OrtLoggingLevel severity, const char* category, const char* log_id,
                              const char* location, const char* message);
