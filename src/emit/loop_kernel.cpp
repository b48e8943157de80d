// Prints a recurrent layer's time loop, as three small functions around the skeletons of device/time_loop.

#include "emit/loop_kernel.h"

#include <algorithm>

#include "base/text.h"
#include "emit/c_syntax.h"
#include "emit/kernel.h"
#include "emit/plan_builder.h"
#include "ir/arithmetic.h"

namespace fusewright {
namespace {

constexpr const char* kUnnamedLoop = "UNNAMED_LOOP";

void write_advance(CodeWriter& code, const Recurrence& loop, DType wide) {
  code.open(
      fmt::format("const auto advance = [](const {0} (&from_input)[{1}], const {0} (&from_hidden)[{1}], {0} "
                  "(&state)[{2}])",
                  storage_type(wide), loop.gates(), loop.states()));
  const auto elements = [&](const char* array, int count) {
    std::vector<Expr> variables;
    for (int each = 0; each < count; ++each)
      code.bind(variables.emplace_back(code.fresh_variable(wide)), fmt::format("{}[{}]", array, each));
    return variables;
  };
  const std::vector<Expr> from_input = elements("from_input", loop.gates());
  const std::vector<Expr> from_hidden = elements("from_hidden", loop.gates());
  const std::vector<std::string> next =
      code.named_values(next_state(loop.cell, from_input, from_hidden, elements("state", loop.states())));
  for (size_t each = 0; each < next.size(); ++each) code.line("state[{}] = {};", each, next[each]);
  code.close(";");
}

EmittedKernel emit_loop(const Recurrence& loop, const LoopSchedule& schedule, const std::vector<int>& results,
                        const Plan& plan) {
  const DType wide = compute_type(loop.dtype);
  std::vector<Slot> slots = {{"from_input", wide}, {"weights", wide}, {"bias", wide}, {"first_state", wide}};
  std::vector<Store> stores;
  for (const int result : results) {
    stores.push_back({static_cast<int>(slots.size())});
    slots.push_back({result == 0 ? "outputs" : "last_state", loop.dtype});
  }
  CodeWriter code(slots);
  write_advance(code, loop, wide);
  for (const int result : {0, 1}) {
    const auto found = std::ranges::find(results, result);
    code.open(fmt::format("const auto {} = [=](i64 at, {} value)", result == 0 ? "store_step" : "store_last",
                          storage_type(wide)));
    if (found != results.end())
      code.line("{}[at] = {};", code.pointer(stores[found - results.begin()].slot),
                to_storage(loop.dtype, "value"));
    code.close(";");
  }
  const bool is_gpu = plan.is_for_gpu();
  const std::vector<std::string> sizes = code.values({loop.steps, loop.rows});
  code.line("TimeLoop<{}, {}, {}, {}, {}, {}, {}>::run({}{}, {},", storage_type(wide), loop.gates(),
            loop.states(), loop.directions, loop.width, schedule.rows,
            is_gpu ? fmt::format("{}, {}, {}, {}", schedule.cluster, schedule.threads, schedule.parts,
                                 schedule.resident)
                   : std::to_string(loop.panel),
            is_gpu ? "" : "first_block, end_block, ", sizes[0], sizes[1]);
  code.line("    {}, {}, {}, {}, advance, store_step, store_last);", code.pointer(0), code.pointer(1),
            code.pointer(2), code.pointer(3));
  const KernelContext context{kUnnamedLoop, comment_from("Takes a recurrent layer through all its steps."),
                              is_gpu, static_cast<int>(plan.symbols.size()), slots};
  EmittedKernel emitted = wrap_as_kernel(code, stores, schedule.threads, context, schedule.cluster, 1);
  if (is_gpu) emitted.kernel.headers.emplace_back("cuda/device/mailbox.cuh");
  emitted.kernel.headers.emplace_back(is_gpu ? "cuda/device/time_loop.cuh" : "cpu/device/time_loop.h");
  emitted.blocks = ceil_div(loop.rows, schedule.rows) * loop.directions * schedule.cluster;
  const int64_t padded = ceil_div(loop.width, 4 * schedule.parts)->payload * 4 * schedule.parts;
  if (is_gpu) emitted.shared_bytes = static_cast<int>(padded * 2 * schedule.rows * size_of(wide));
  return emitted;
}

}  // namespace

Step add_loop_kernel(Plan& plan, const Graph& graph, const Node& node, const LoopSchedule& schedule,
                     const std::vector<int>& buffers) {
  EmittedKernel emitted = emit_loop(recurrence_of(graph, node), schedule, node.call.result_positions, plan);
  const std::string stem = split(node.call.target, '.')[1] + "_k";
  const auto named = [&](const std::string& name) {
    return replace_all(emitted.kernel.source, kUnnamedLoop, name);
  };
  const auto kernel = static_cast<int>(std::ranges::find_if(plan.kernels,
                                                            [&](const Kernel& other) {
                                                              return other.name.starts_with(stem) &&
                                                                     other.source == named(other.name);
                                                            }) -
                                       plan.kernels.begin());
  if (kernel == std::ssize(plan.kernels)) {
    const std::string name = stem + std::to_string(kernel);
    plan.kernels.push_back({name, emitted.kernel.headers, named(name)});
    for (const std::string& header : emitted.kernel.headers)
      plan.headers[header] = embedded_contents(kernel_headers(), header);
  }
  return {kernel, buffers, size_from(emitted.blocks), emitted.threads, emitted.shared_bytes};
}

}  // namespace fusewright
