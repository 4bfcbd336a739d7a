/* The program that a family becomes.
 *
 *     FAMILY --list                      prints "case KIND NAME" and "model SYNTAX NAME TEXT" lines
 *     FAMILY LIBRARY FOLDER CASE         runs one case in this process
 *     FAMILY LIBRARY FOLDER CASE CASE... runs each in a fork, and prints "STATUS CASE" for it
 *
 * FOLDER holds the models, as NAME.onnx. A status is 0 for a pass, 1 for a failure, 77 for a skip, or minus a signal.
 * In a fork, a case's messages go to FOLDER/CASE.log.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance.h"

enum { PASSED = 0, FAILED = 1, MISUSED = 2, SKIPPED = 77 };
enum { OLDEST_VERSION = 24, SECONDS_PER_CASE = 120 };

const OrtApiBase* api_base;
const OrtApi* api;

static Case *cases, **end_of_cases = &cases;
static Model* models;
static void* library;
static const char *folder, *current_case;

MODEL(warm_up_model, g(float[1] x) => (float[1] y) { y = Neg(x) })

void add_case(Case* added) {
    *end_of_cases = added;
    end_of_cases = &added->next;
}

void add_model(Model* added) {
    added->next = models;
    models = added;
}

void fail(const char* where, const char* format, ...) {
    const char* slash = strrchr(where, '/');
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", slash ? slash + 1 : where);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\n");
    fflush(stderr);
    _exit(FAILED);
}

void needs_version(uint32_t version) {
    if (!api_base->GetApi(version)) exit(SKIPPED);
}

static const char* in_folder(const char* name, const char* ending) {
    char* path;
    CHECK(asprintf(&path, "%s/%s.%s", folder, name, ending) > 0);
    return path;
}

const char* model_path(const Model* model) { return in_folder(model->name, "onnx"); }

const char* scratch_path(const char* name) { return in_folder(current_case, name); }

const char* plugin_path(void) { return in_folder("plugin", "so"); }

const char* file_text(const char* path) {
    FILE* file = fopen(path, "r");
    char* text = NULL;
    CHECK(file && getdelim(&text, &(size_t){0}, 0, file) > 0);
    fclose(file);
    return text;
}

void* exported(const char* name) {
    void* symbol = dlsym(library, name);
    if (!symbol) fail("dlsym", "%s", dlerror());
    return symbol;
}

static void load(const char* path) {
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    library = dlopen(path, RTLD_NOW);
    if (!library) fail("dlopen", "%s", dlerror());
    const OrtApiBase* (*get_api_base)(void) = exported("OrtGetApiBase");
    api_base = get_api_base();
    api = api_base->GetApi(ORT_API_VERSION);
    if (!api) api = api_base->GetApi(OLDEST_VERSION);
    if (!api) fail(path, "the cases need API version %d or later", OLDEST_VERSION);
}

/* Pays once for the library's start, and leaves no object behind. */
static void warm_up(void) {
    OrtEnv* env = GET(OrtEnv*, api->CreateEnv, ORT_LOGGING_LEVEL_FATAL, "warm-up");
    OrtSessionOptions* options = new_options();
    OrtSession* session = GET(OrtSession*, api->CreateSession, env, model_path(&warm_up_model), options);
    OrtValue* x = FLOATS(SHAPE(1), 1);
    api->ReleaseValue(run_xy(session, x));
    api->ReleaseValue(x);
    api->ReleaseSession(session);
    api->ReleaseSessionOptions(options);
    api->ReleaseEnv(env);
}

static void run_here(const char* name) {
    current_case = name;
    alarm(SECONDS_PER_CASE);
    for (const Case* known = cases; known; known = known->next) {
        if (strcmp(known->name, name) != 0) continue;
        known->run();
        fflush(NULL);
        _exit(PASSED); /* the case may have left objects alive */
    }
    fprintf(stderr, "there is no case named %s\n", name);
    exit(MISUSED);
}

static int run_in_fork(const char* name) {
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        CHECK(freopen(in_folder(name, "log"), "w", stderr) && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0);
        setvbuf(stderr, NULL, _IONBF, 0);
        run_here(name);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

int main(int argc, char** argv) {
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        for (const Case* known = cases; known; known = known->next) printf("case %s %s\n", known->kind, known->name);
        for (const Model* model = models; model; model = model->next)
            printf("model %s %s %s\n", model->syntax, model->name, model->text);
        return 0;
    }
    if (argc < 4) {
        fprintf(stderr, "usage: %s --list | LIBRARY FOLDER CASE...\n", argv[0]);
        return MISUSED;
    }
    folder = argv[2];
    load(argv[1]);
    if (argc == 4) run_here(argv[3]);
    warm_up();
    for (int i = 3; i < argc; i++) printf("%d %s\n", run_in_fork(argv[i]), argv[i]);
    return 0;
}
