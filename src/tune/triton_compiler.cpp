#include "tune/triton_compiler.h"

#include "base/error.h"
#include "base/text.h"
#include "measure/host/python_host.h"
#include "toolchain/cache.h"

namespace fusewright {
namespace {

std::string_view pointer_type(DType dtype) {
  static constexpr std::string_view kNames[] = {"*i1",   "*u8",   "*i8",   "*u16",     "*i16",
                                                "*u32",  "*i32",  "*i64",  "*fp8e4nv", "*fp8e5",
                                                "*fp16", "*bf16", "*fp32", "*fp64",    "*i64"};
  return kNames[static_cast<int>(dtype)];
}

}  // namespace

std::vector<std::string> TritonCompiler::compile(Plan& plan) const {
  std::vector<std::string> binaries(plan.kernels.size());
  for (std::vector<Step>* steps : {&plan.prepare, &plan.run}) {
    for (Step& step : *steps) {
      if (step.kernel < 0) continue;
      const Kernel& kernel = plan.kernels[step.kernel];
      const std::string source = plan.translation_unit({&kernel, 1});
      std::vector<std::string> arguments = {target, kernel.name, std::to_string(step.threads / 32)};
      for (const int buffer : step.buffers) arguments.emplace_back(pointer_type(plan.buffers[buffer].dtype));
      arguments.insert(arguments.end(), plan.symbols.size(), "i32");

      const std::string built = read_file(cached_file("triton", version + join(arguments, " ") + source, [&] {
        const ScratchFolder scratch;
        write_file(scratch / "kernel.py", source);
        arguments.insert(arguments.begin(),
                         {find_python(), python_package_folder() / "fusewright/_host/triton_compiler.py",
                          scratch / "kernel.py"});
        const ProcessResult result =
            run_process({.command = arguments,
                         .environment = {{"TRITON_INTERPRET", "0"}, {"TRITON_CACHE_DIR", scratch.path()}}});
        FUSEWRIGHT_CHECK(result.status.succeeded(), "Triton refused a kernel:\n{}",
                         last_lines(result.output, 25));
        return read_file(scratch / "kernel.bin");
      }));
      step.shared_bytes = std::stoi(built);
      binaries[step.kernel] = built.substr(built.find('\n') + 1);
    }
  }
  return binaries;
}

}  // namespace fusewright
