#include "toolchain/host_compiler.h"

#include "base/error.h"
#include "base/text.h"
#include "driver/hardware.h"
#include "support/process.h"
#include "support/scratch.h"
#include "support/settings.h"
#include "toolchain/cache.h"

namespace fusewright {
namespace {

Path find_compiler() {
  if (const auto named = environment_variable("CXX")) {
    if (const auto program = find_program(*named)) return *program;
    throw environment_error("CXX names '{}', which is not a program. Set it to a C++ compiler.", *named);
  }
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (const auto program = find_program(name)) return *program;
  }
  throw environment_error("CPU kernels need a C++ compiler. Install one (apt install g++), or set CXX.");
}

}  // namespace

const std::vector<std::string>& cpu_kernel_flags() {
  // Neither of the maths flags changes a result; they let loops with conditions and square roots vectorise.
  static const std::vector<std::string> flags = {
      "-std=c++17",         "-O3",           "-march=native", "-fno-math-errno",
      "-fno-trapping-math", "-fwrapv",       "-shared",       "-fno-strict-aliasing",
      "-ffp-contract=fast", "-fopenmp-simd", "-fPIC",         "-w"};
  return flags;
}

HostCompiler::HostCompiler() : program_(find_compiler()) {
  const ProcessResult result = run_process({.command = {program_, "--version"}}, Seconds(60));
  if (!result.status.succeeded()) {
    throw environment_error("the C++ compiler {} {}", program_.string(), result.status.describe());
  }
  version_ = result.output.substr(0, result.output.find('\n'));
}

Path HostCompiler::compile(const std::string& source) const {
  static const CpuFacts cpu = cpu_facts();
  const std::string key = fmt::format("{} {} {} {}\n{}", version_, cpu.name, cpu.vector_set,
                                      join(cpu_kernel_flags(), " "), source);
  return cached_file("libraries", key, [&] {
    const ScratchFolder scratch;
    write_file(scratch / "kernel.cpp", source);
    std::vector<std::string> command = cpu_kernel_flags();
    command.insert(command.begin(), {program_, scratch / "kernel.cpp", "-o", scratch / "kernel.so"});
    const ProcessResult result =
        run_process({.command = command, .environment = {{"TMPDIR", scratch.path()}}});
    FUSEWRIGHT_CHECK(result.status.succeeded(), "the C++ compiler refused a kernel:\n{}",
                     result.output.substr(0, 4000));
    return read_file(scratch / "kernel.so");
  });
}

}  // namespace fusewright
