/* RunAsync. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance.h"

MODEL(negate, g(float[1] x) => (float[1] y) { y = Neg(x) })

/* Holds the arrays too, which ONNX Runtime reads after RunAsync has returned. */
typedef struct {
    const char *input_name, *output_name;
    const OrtValue* x;
    OrtValue *y, **outputs;
    size_t count;
    OrtStatus* status;
    pthread_t thread;
    sem_t done;
} Request;

static void ORT_API_CALL record(void* user_data, OrtValue** outputs, size_t count, OrtStatus* status) {
    Request* request = user_data;
    request->outputs = outputs;
    request->count = count;
    request->status = status;
    request->thread = pthread_self();
    sem_post(&request->done);
}

/* ONNX Runtime borrows one of the session's threads. */
static OrtSession* threaded_session(void) {
    OrtSessionOptions* options = new_options();
    OK(api->SetIntraOpNumThreads(options, 2));
    return open_session(&negate, options);
}

static Request* start(OrtSession* session, float x, const char* output_name, OrtValue* y, RunAsyncCallbackFn callback) {
    Request* request = malloc(sizeof *request);
    *request = (Request){.input_name = "x", .output_name = output_name, .x = FLOATS(SHAPE(1), x), .y = y};
    sem_init(&request->done, 0, 0);
    OK(api->RunAsync(session, NULL, &request->input_name, &request->x, 1, &request->output_name, 1, &request->y,
                     callback, request));
    return request;
}

static Request* finished(Request* request) {
    CHECK(sem_wait(&request->done) == 0);
    return request;
}

ABI(another_thread_reports_the_outputs) {
    Request* request = finished(start(threaded_session(), 2, "y", NULL, record));
    OK(request->status);
    CHECK(request->outputs == &request->y && request->count == 1 && !pthread_equal(request->thread, pthread_self()));
    HOLDS(float, request->y, -2);
}

ABI(a_supplied_output_is_filled) {
    OrtValue* y = FLOATS(SHAPE(1), 0);
    CHECK(finished(start(threaded_session(), 2, "y", y, record))->y == y);
    HOLDS(float, y, -2);
}

ABI(an_error_reaches_the_callback_as_a_status) {
    Request* request = finished(start(threaded_session(), 2, "absent", NULL, record));
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "absent", request->status);
    CHECK(request->count == 0 && !request->y);
}

ABI(many_runs_at_once) {
    OrtSession* session = threaded_session();
    Request* requests[50];
    for (int i = 0; i < 50; i++) requests[i] = start(session, i + 1, "y", NULL, record);
    for (int i = 0; i < 50; i++) HOLDS(float, finished(requests[i])->y, -1 - i);
}

PYORT(everything_may_be_released_at_once) {
    OrtSession* session = open_session(&negate, NULL);
    Request* request = start(session, 2, "y", NULL, record);
    api->ReleaseValue((OrtValue*)request->x);
    api->ReleaseSession(session);
    HOLDS(float, finished(request)->y, -2);
}

PYORT(a_bad_argument_is_refused_without_a_callback) {
    OrtSession* session = open_session(&negate, NULL);
    OrtValue *x = FLOATS(SHAPE(1), 2), *y = NULL;
    FAILS(ORT_INVALID_ARGUMENT, api->RunAsync(session, NULL, NAMES("x"), VALUES(x), 1, NAMES("y"), 1, &y, NULL, NULL));
    FAILS(ORT_INVALID_ARGUMENT,
          api->RunAsync(session, NULL, NAMES("x"), VALUES(NULL), 1, NAMES("y"), 1, &y, record, NULL));
}

static atomic_int reported;

static void ORT_API_CALL count_slowly(void* user_data, OrtValue** outputs, size_t count, OrtStatus* status) {
    usleep(5000);
    reported++;
    record(user_data, outputs, count, status);
}

static void require_twenty_reports(void) { _exit(reported == 20 ? 0 : 1); }

PYORT(exit_waits_for_the_runs) {
    atexit(require_twenty_reports);
    OrtSession* session = open_session(&negate, NULL);
    for (int i = 0; i < 20; i++) start(session, 2, "y", NULL, count_slowly);
    exit(1);
}

static void ORT_API_CALL leave(void* user_data, OrtValue** outputs, size_t count, OrtStatus* status) {
    exit(user_data && outputs && count == 1 && !status ? 0 : 1);
}

PYORT(a_callback_may_exit) {
    finished(start(open_session(&negate, NULL), 2, "y", NULL, leave));
    CHECK(false);
}

PYORT(a_child_has_its_own_runs_and_none_of_the_parents) {
    OrtSession* session = open_session(&negate, NULL);
    Request* requests[20];
    for (int i = 0; i < 20; i++) requests[i] = start(session, 2, "y", NULL, count_slowly);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        int inherited = reported;
        HOLDS(float, finished(start(session, 3, "y", NULL, record))->y, -3);
        exit(reported == inherited ? 0 : 1);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    for (int i = 0; i < 20; i++) HOLDS(float, finished(requests[i])->y, -2);
}
