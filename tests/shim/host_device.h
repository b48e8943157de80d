#pragma once

// Builds emitted CUDA for the host, and runs it there.

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "runtime/device.h"
#include "support/process.h"

namespace fusewright {

class ShimDevice : public Device {
 public:
  // Not a byte more than is asked for, so that the sanitizer sees any overrun.
  Memory allocate(size_t bytes) override { return {std::malloc(bytes), std::free}; }
  void copy(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }
  void synchronize() override {}

  Launcher load(const std::string& binary, const std::string& kernel, int /*shared_bytes*/) override {
    void (*launch)(long, int, int, void**) = nullptr;
    SharedLibrary::open(binary).bind(launch, (kernel + "_on_host").c_str());
    return [launch](const Step& step, int64_t blocks, std::span<void*> arguments) {
      launch(blocks, step.threads, step.shared_bytes, arguments.data());
    };
  }
};

inline int cluster_of(const Kernel& kernel) {
  const size_t found = kernel.source.find("CLUSTER_KERNEL(");
  return found == std::string::npos ? 1 : std::stoi(kernel.source.substr(kernel.source.find(',', found) + 1));
}

// Kernels from many plans in one file, since starting a compiler costs more than a kernel does.
class Batch {
 public:
  void add(Plan& plan) {
    all_.headers.merge(plan.headers);
    for (Kernel& kernel : plan.kernels) {
      const std::string text = replace_all(kernel.source, kernel.name, "KERNEL_NAME");
      const auto [entry, is_new] = names_.emplace(text, fmt::format("kernel{}", names_.size()));
      kernel.name = entry->second;
      kernel.source = replace_all(text, "KERNEL_NAME", kernel.name);
      if (is_new) all_.kernels.push_back(kernel);
    }
  }

  std::string cuda(bool for_hopper) const {
    std::vector<Kernel> kernels = all_.kernels;
    std::erase_if(kernels, [&](const Kernel& kernel) {
      return !for_hopper && (cluster_of(kernel) > 1 || std::ranges::count(kernel.headers, kHopperHeader) > 0);
    });
    return all_.translation_unit(kernels);
  }

  void build_for_host(const Path& twins, const Path& library) const {
    Plan host = all_;
    host.headers["cuda/device/platform.cuh"] = read_file(twins);
    for (auto& [name, text] : host.headers) {
      const Path own_twins = twins.parent_path() / (Path(name).stem().string() + "_twins.h");
      if (std::filesystem::exists(own_twins)) text = read_file(own_twins);
    }
    std::string source = host.translation_unit(host.kernels);
    for (const Kernel& kernel : host.kernels) {
      source += fmt::format(
          "extern \"C\" void {0}_on_host(long b, int t, int s, void** a) {{ shim::launch({0}, b, t, s, {1}, "
          "a); "
          "}}\n",
          kernel.name, cluster_of(kernel));
    }
    const Path file = Path(library).replace_extension(".cpp");
    write_file(file, source);
    const ProcessResult result = run_process(
        {.command = {"c++", "-std=c++17", "-w", "-shared", "-fPIC", "-fsanitize=address,alignment",
                     "-fsanitize-undefined-trap-on-error", "--param=asan-stack=0", file, "-o", library}});
    FUSEWRIGHT_CHECK(result.status.succeeded(), "{}", result.output.substr(0, 4000));
  }

 private:
  Plan all_;
  std::map<std::string, std::string> names_;
};

}  // namespace fusewright
