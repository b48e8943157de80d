#include "toolchain/plan_compiler.h"

#include "toolchain/host_compiler.h"
#include "toolchain/nvrtc.h"

namespace fusewright {
namespace {

// Kernels are compiled one by one, so that those which candidates share come from the cache.
PlanCompiler kernel_by_kernel(std::function<std::string(const std::string& source, const Plan&)> compile) {
  return [compile = std::move(compile)](const Plan& plan) {
    std::vector<std::string> binaries;
    binaries.reserve(plan.kernels.size());
    for (const Kernel& kernel : plan.kernels)
      binaries.push_back(compile(plan.translation_unit({&kernel, 1}), plan));
    return binaries;
  };
}

}  // namespace

PlanCompiler cpu_plan_compiler() {
  return kernel_by_kernel([compiler = HostCompiler()](const std::string& source, const Plan&) {
    return compiler.compile(source);
  });
}

PlanCompiler cuda_plan_compiler(const std::string& nvrtc_path) {
  return kernel_by_kernel([nvrtc = Nvrtc(nvrtc_path)](const std::string& source, const Plan& plan) {
    return nvrtc.compile(source, plan.architecture);
  });
}

}  // namespace fusewright
