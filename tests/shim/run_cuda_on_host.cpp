// run_cuda_on_host MODEL.pt2 NVRTC_LIBRARY HOST_TWINS.h FOLDER library|no-library WORD[,WORD...] [SIZE...]
//
// Compiles a whole model for CUDA with no GPU, and runs it on the host under the sanitizers, once for each
// word. Each group takes its first candidate whose name has the word, or else its first. An input or weight
// is the bytes of FOLDER/NAME, and output N goes to FOLDER/WORD.N. The caller judges the results.

#include "host_device.h"
#include "import/pt2/importer.h"
#include "passes/passes.h"
#include "pipeline/assembly.h"
#include "runtime/executor.h"
#include "schedule/candidates.h"
#include "support/parallel.h"
#include "support/scratch.h"
#include "toolchain/nvrtc.h"

namespace fusewright {
namespace {

Plan plan_with(const std::string& word, const Graph& graph, const std::vector<Region>& regions,
               const Target& target) {
  std::vector<Tuned> tuned;
  for (const Group* group : groups_to_tune(regions)) {
    std::vector<Candidate> candidates = candidates_for(*group, target);
    candidates.push_back(plain_candidate(*group, target));
    const auto found = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
      return candidate.name.find(word) != std::string::npos;
    });
    tuned.push_back({found != candidates.end() ? *found : candidates[0], std::to_string(tuned.size())});
    fmt::print("{}: {} for {}\n", word, tuned.back().winner.name, group->origins.back().op);
  }
  return assemble(graph, regions, tuned, target, "sm_90a").plan;
}

void run_plan(const Plan& plan, const Path& library, const Path& outputs, const std::vector<int64_t>& sizes) {
  ShimDevice device;
  Executor executor(device, plan, std::vector<std::string>(plan.kernels.size(), library), {}, sizes);
  const auto bytes_of = [&](int buffer) {
    return plan.buffers[buffer].count(sizes) * size_of(plan.buffers[buffer].dtype);
  };
  for (int each = 0; each < std::ssize(plan.buffers); ++each) {
    const Buffer& buffer = plan.buffers[each];
    if (buffer.role == BufferRole::kConstant) continue;
    const bool is_given = buffer.role == BufferRole::kInput || buffer.role == BufferRole::kWeight;
    const std::string bytes =
        is_given ? read_file(outputs.parent_path() / buffer.name) : std::string(bytes_of(each), '\xff');
    FUSEWRIGHT_CHECK(std::ssize(bytes) == bytes_of(each), "{} has the wrong size", buffer.name);
    device.copy(executor.data(each), bytes.data(), bytes.size());
  }
  executor.prepare();
  executor.run();
  for (size_t each = 0; each < plan.outputs.size(); ++each) {
    const int buffer = plan.outputs[each].buffer;
    write_file(fmt::format("{}.{}", outputs.string(), each),
               std::string_view(static_cast<const char*>(executor.data(buffer)), bytes_of(buffer)));
  }
}

void run_model(const std::vector<std::string>& arguments) {
  const Target target =
      Target::of(GpuFacts{.capability = 90, .multiprocessors = 2, .max_shared_bytes_per_block = 227 << 10});
  Graph graph = pt2::import_program(pt2::read_program(arguments[0]),
                                    {arguments[4] == "library", target.longest_whole_row(), true, true});
  const std::vector<Region> regions = run_passes(graph, {target});
  const std::vector<std::string> words = split(arguments[5], ',');
  std::vector<int64_t> sizes;
  for (size_t each = 6; each < arguments.size(); ++each) sizes.push_back(std::stoll(arguments[each]));

  Batch batch;
  std::vector<Plan> plans;
  for (const std::string& word : words)
    batch.add(plans.emplace_back(plan_with(word, graph, regions, target)));
  const ScratchFolder scratch;
  parallel_for_each(2, [&](size_t job) {
    if (job == 0) return batch.build_for_host(arguments[2], scratch / "kernels.so");
    if (!arguments[1].empty()) Nvrtc(arguments[1]).compile(batch.cuda(true), "sm_90a");
  });
  for (size_t each = 0; each < words.size(); ++each)
    run_plan(plans[each], scratch / "kernels.so", Path(arguments[3]) / words[each], sizes);
}

}  // namespace
}  // namespace fusewright

int main(int count, char** arguments) {
  try {
    FUSEWRIGHT_CHECK(count >= 7, "see the top of run_cuda_on_host.cpp for its arguments");
    fusewright::run_model({arguments + 1, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
