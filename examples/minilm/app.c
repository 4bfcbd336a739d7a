/* Prints how near in meaning each sentence is to a query, by all-MiniLM-L6-v2. Nothing here is specific to pyort.
 *
 *     cc app.c $(pyort config --cflags --libs) -lm
 *     python prepare.py QUERY SENTENCE... | ./a.out
 *
 * The input is the model's path, then a line for each text, the query first: a count, and that many token numbers.
 */
#include <inttypes.h>
#include <math.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_TOKENS = 512, WIDTH = 384 };

static const OrtApi* api;

static void fail(const char* message) {
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(OrtStatus* status) {
    if (status) fail(api->GetErrorMessage(status));
}

/* A tensor of shape [1, count] over the caller's array, which is not copied. */
static OrtValue* wrap(int64_t* numbers, int count) {
    int64_t shape[] = {1, count};
    OrtMemoryInfo* cpu;
    OrtValue* tensor;
    check(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
    check(api->CreateTensorWithDataAsOrtValue(cpu, numbers, count * sizeof *numbers, shape, 2,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, &tensor));
    api->ReleaseMemoryInfo(cpu);
    return tensor;
}

/* Reads the next text, and writes the sum of its tokens' states. Returns 0 at the end of the input. */
static int embed_next(OrtSession* session, double embedding[WIDTH]) {
    int64_t tokens[MAX_TOKENS], mask[MAX_TOKENS], segments[MAX_TOKENS] = {0};
    int count;
    if (scanf("%d", &count) != 1) return 0;
    if (count < 1 || count > MAX_TOKENS) fail("a text has 1 to 512 tokens");
    for (int i = 0; i < count; i++) {
        if (scanf("%" SCNd64, &tokens[i]) != 1) fail("a text has fewer tokens than its count");
        mask[i] = 1;
    }

    const char* input_names[] = {"input_ids", "attention_mask", "token_type_ids"};
    const char* output_names[] = {"last_hidden_state"};
    OrtValue* inputs[] = {wrap(tokens, count), wrap(mask, count), wrap(segments, count)};
    OrtValue* output = NULL;
    float* states; /* [1, count, WIDTH] */
    check(api->Run(session, NULL, input_names, (const OrtValue**)inputs, 3, output_names, 1, &output));
    check(api->GetTensorMutableData(output, (void**)&states));
    for (int column = 0; column < WIDTH; column++) {
        embedding[column] = 0;
        for (int i = 0; i < count; i++) embedding[column] += states[i * WIDTH + column];
    }

    api->ReleaseValue(output);
    for (int i = 0; i < 3; i++) api->ReleaseValue(inputs[i]);
    return 1;
}

static double dot(const double a[WIDTH], const double b[WIDTH]) {
    double sum = 0;
    for (int i = 0; i < WIDTH; i++) sum += a[i] * b[i];
    return sum;
}

int main(void) {
    char path[4096];
    if (scanf("%4095[^\n]", path) != 1) fail("the first line of the input is the model's path");
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv* env;
    OrtSession* session;
    check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "minilm", &env));
    check(api->CreateSession(env, path, NULL, &session));

    double query[WIDTH], sentence[WIDTH];
    if (!embed_next(session, query)) fail("the input has no query");
    while (embed_next(session, sentence))
        printf("%f\n", dot(query, sentence) / sqrt(dot(query, query) * dot(sentence, sentence)));

    api->ReleaseSession(session);
    api->ReleaseEnv(env);
    return 0;
}
