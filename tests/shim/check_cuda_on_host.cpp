// check_cuda_on_host MODEL.pt2 NVRTC_LIBRARY HOST_TWINS.h CANDIDATES_PER_GROUP [CAPABILITY]
//
// Emits CUDA for a model with no GPU, compiles it for sm_80 and sm_90a, and runs the same text on the host
// under the address and alignment sanitizers. Each candidate is checked as the tuner would check it.

#include <algorithm>
#include <cstring>
#include <random>

#include "base/error.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "emit/plan_builder.h"
#include "import/pt2/importer.h"
#include "passes/passes.h"
#include "schedule/candidates.h"
#include "support/parallel.h"
#include "support/process.h"
#include "support/scratch.h"
#include "tune/bench.h"

namespace fusewright {
namespace {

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

int cluster_of(const Kernel& kernel) {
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

struct GroupCheck {
  Reference reference;
  std::vector<std::pair<std::string, Plan>> candidates;
};

int check(const Path& model, const std::string& nvrtc_path, const Path& twins, size_t per_group,
          int capability) {
  // A card of few multiprocessors, so that small tensors get the schedules that large ones would.
  Target target = Target::of(
      GpuFacts{.capability = capability, .multiprocessors = 2, .max_shared_bytes_per_block = 227 << 10});
  target.largest_cluster = std::min(target.largest_cluster, 4);
  Graph graph =
      pt2::import_program(pt2::read_program(model), {false, target.longest_whole_row(), false, true});
  const std::vector<Region> regions = run_passes(graph, {target});
  std::vector<int64_t> sizes;
  for (const SizeSymbol& symbol : graph.symbols) sizes.push_back((symbol.range.low + symbol.range.high) / 2);

  std::mt19937 random(1);
  Batch batch;
  std::vector<GroupCheck> checks;
  for (const Region& region : regions) {
    const Group* group = std::get_if<Group>(&region.work);
    if (group == nullptr || group->sweeps.rows == 0) continue;
    GroupCheck& each = checks.emplace_back(reference_for(*group, "sm_90a", graph.symbols, sizes));
    std::vector<Candidate> candidates = candidates_for(*group, target);
    std::shuffle(candidates.begin(), candidates.end(), random);
    // Those with a knob that most lack are always among the chosen.
    const auto unusual = std::ranges::find_if(candidates, [](const Candidate& candidate) {
      return candidate.name.find("cluster") != std::string::npos ||
             candidate.name.find("tiles=") != std::string::npos;
    });
    if (unusual != candidates.end()) std::iter_swap(candidates.begin(), unusual);
    candidates.resize(std::min(candidates.size(), per_group));
    for (const Candidate& candidate : candidates)
      each.candidates.emplace_back(candidate.name, plan_for_candidate(candidate, "sm_90a", graph.symbols));
    batch.add(each.reference.plain);
    batch.add(each.reference.exact);
    for (auto& [name, plan] : each.candidates) batch.add(plan);
  }

  const ScratchFolder scratch;
  const Nvrtc nvrtc(nvrtc_path);
  parallel_for_each(3, [&](size_t job) {
    if (job == 0) return batch.build_for_host(twins, scratch / "kernels.so");
    nvrtc.compile(batch.cuda(job == 2), job == 1 ? "sm_80" : "sm_90a");
  });

  ShimDevice device;
  const CpuComparer comparer;
  const PlanCompiler built = [&](const Plan& plan) {
    return std::vector<std::string>(plan.kernels.size(), scratch / "kernels.so");
  };
  int faults = 0;
  for (const GroupCheck& each : checks) {
    Bench bench(device, comparer, built, each.reference);
    for (const auto& [name, plan] : each.candidates) {
      std::string fault;
      bench.check(plan, fault);
      fmt::print("{}: {} for {}\n", fault.empty() ? "right" : "WRONG, " + fault, name,
                 each.reference.plain.buffers[each.reference.ranges.size() - 1].name);
      faults += fault.empty() ? 0 : 1;
    }
  }
  return faults == 0 ? 0 : 1;
}

}  // namespace
}  // namespace fusewright

int main(int count, char** arguments) {
  try {
    FUSEWRIGHT_CHECK(count == 5 || count == 6, "see the top of check_cuda_on_host.cpp for its arguments");
    return fusewright::check(arguments[1], arguments[2], arguments[3], std::stoul(arguments[4]),
                             count == 6 ? std::stoi(arguments[5]) : 90);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
