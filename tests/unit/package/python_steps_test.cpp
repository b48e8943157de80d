#include "package/python_steps.h"

#include <gtest/gtest.h>

namespace fusewright {
namespace {

TEST(PythonSteps, GivesEveryKernelItsSharedMemory) {
  const auto launch = [](int kernel, int shared_bytes) {
    return Step{.kernel = kernel, .blocks = {.value = 1}, .shared_bytes = shared_bytes};
  };
  const Plan plan{.architecture = "sm_90a",
                  .kernels = {{.name = "once"}, {.name = "wide"}, {.name = "narrow"}},
                  .prepare = {launch(0, 100)},
                  .run = {launch(1, 200)}};
  const std::string text = python_program(plan, {{.run = {launch(2, 300)}}}, {});
  EXPECT_NE(text.find(R"(shared_bytes={"narrow": 300, "once": 100, "wide": 200})"), std::string::npos)
      << text;
}

}  // namespace
}  // namespace fusewright
