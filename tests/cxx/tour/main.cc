// Tours the C++ API. It runs the cases that its arguments name, or else all. One unit compiles much faster than five.
#include "custom_ops.h"
#include "graphs.h"
#include "lite_ops.h"
#include "sessions.h"
#include "values.h"

int main(int argc, char** argv) {
  Ort::Env environment(ORT_LOGGING_LEVEL_FATAL, "tour");
  env = &environment;
  for (const auto& [name, body] : cases) {
    if (argc > 1 && std::find(argv + 1, argv + argc, name) == argv + argc) continue;
    std::cout << "== " << name << std::endl;
    if (CodeOf(body)) Show("ended early");
  }
}
