/* `inference_cost MODEL THREADS...`, for the tiny model: for each number of threads that share one session, prints the
 * seconds of wall clock for each whole inference. That is making the input, running, reading the output and releasing
 * both. The counts take turns, and each gives its best round. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "client.h"

enum { WIDTH = 16, MOST_THREADS = 64, MOST_COUNTS = 8, ROUNDS = 5, ROUND_MICROSECONDS = 250000 };

static OrtSession* session;
static OrtMemoryInfo* cpu;
static pthread_barrier_t all_ready;
static atomic_long inferences;
static atomic_int is_over;

static void infer(void) {
    float features[WIDTH] = {0}, *scores;
    const int64_t shape[] = {1, WIDTH};
    const char *input = "x", *output = "y";
    OrtValue *x, *y = NULL;
    CHECK(api->CreateTensorWithDataAsOrtValue(cpu, features, sizeof features, shape, 2,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
    CHECK(api->Run(session, NULL, &input, (const OrtValue* const*)&x, 1, &output, 1, &y));
    CHECK(api->GetTensorMutableData(y, (void**)&scores));
    if (scores[0] != 0) exit(1);
    api->ReleaseValue(x);
    api->ReleaseValue(y);
}

static void* serve(void* unused) {
    infer();
    pthread_barrier_wait(&all_ready);
    pthread_barrier_wait(&all_ready); /* The clock has started. */
    long count = 0;
    for (; !is_over; count++) infer();
    inferences += count;
    return unused;
}

static double round_with(int thread_count) {
    pthread_t threads[MOST_THREADS];
    inferences = is_over = 0;
    pthread_barrier_init(&all_ready, NULL, thread_count + 1);
    for (int i = 0; i < thread_count; i++)
        if (i == MOST_THREADS || pthread_create(&threads[i], NULL, serve, NULL)) exit(1);
    pthread_barrier_wait(&all_ready);
    const double started = now();
    pthread_barrier_wait(&all_ready);
    usleep(ROUND_MICROSECONDS);
    is_over = 1;
    for (int i = 0; i < thread_count; i++) pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&all_ready);
    return (now() - started) / inferences;
}

int main(int count, char** arguments) {
    OrtEnv* env;
    OrtSessionOptions* options;
    double best[MOST_COUNTS];
    if (count < 3 || count - 2 > MOST_COUNTS) return 2;
    api = OrtGetApiBase()->GetApi(23);
    CHECK(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "inference_cost", &env));
    CHECK(api->CreateSessionOptions(&options));
    CHECK(api->SetIntraOpNumThreads(options, 1));
    CHECK(api->CreateSession(env, arguments[1], options, &session));
    CHECK(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < count - 2; i++) {
            const double seconds = round_with(atoi(arguments[2 + i]));
            if (!round || seconds < best[i]) best[i] = seconds;
        }
    for (int i = 0; i < count - 2; i++) printf("%g\n", best[i]);
    return 0;
}
