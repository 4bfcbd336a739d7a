/* Loads MiniLM, embeds 16 tokens and prints the first number: `first_result MODEL`. */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <unistd.h>

enum { TOKENS = 16 };

#define CHECK(call) if ((status = (call))) return fprintf(stderr, "%s\n", api->GetErrorMessage(status)), 1

int main(int count, char** arguments) {
    const OrtApi* api = OrtGetApiBase()->GetApi(23);
    const char *input_names[] = {"input_ids", "attention_mask", "token_type_ids"}, *output_name = "last_hidden_state";
    int64_t data[3][TOKENS] = {{0}}, shape[] = {1, TOKENS};
    OrtStatus* status;
    OrtEnv* env;
    OrtSessionOptions* options;
    OrtSession* session;
    OrtMemoryInfo* cpu;
    OrtValue *inputs[3], *output = NULL;
    float* states;
    for (int i = 0; i < TOKENS; i++) data[0][i] = 2000 + i, data[1][i] = 1;
    CHECK(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "first_result", &env));
    CHECK(api->CreateSessionOptions(&options));
    CHECK(api->SetIntraOpNumThreads(options, 2));
    CHECK(api->CreateSession(env, arguments[count - 1], options, &session));
    CHECK(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
    for (int i = 0; i < 3; i++)
        CHECK(api->CreateTensorWithDataAsOrtValue(cpu, data[i], sizeof data[i], shape, 2,
                                                  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, &inputs[i]));
    CHECK(api->Run(session, NULL, input_names, (const OrtValue**)inputs, 3, &output_name, 1, &output));
    CHECK(api->GetTensorMutableData(output, (void**)&states));
    printf("%f\n", states[0]);
    fflush(stdout);
    getchar(); /* until the benchmark has read the peak memory */
    _exit(0);
}
