#include "emit/kernel.h"

#include <algorithm>

#include "base/text.h"
#include "emit/c_syntax.h"
#include "plan/overlap.h"

namespace fusewright {

EmittedKernel wrap_as_kernel(const CodeWriter& body, const std::vector<Store>& stores, int threads,
                             const KernelContext& context, int cluster, int resident_blocks) {
  EmittedKernel emitted{.kernel = {.name = context.name}, .threads = threads};
  std::vector<std::pair<std::string, std::string>> parameters;  // Type and name.
  for (const auto& [slot, pointer] : body.used_pointers()) {
    const bool is_written = std::ranges::count(stores, slot, &Store::slot) > 0;
    parameters.emplace_back(
        fmt::format("{}{}*", is_written ? "" : "const ", storage_type(context.slots[slot].dtype)), pointer);
    emitted.slots.push_back(slot);
  }
  for (int symbol = 0; symbol < context.symbol_count; ++symbol)
    parameters.emplace_back("i64", fmt::format("size{}", symbol));
  const auto declared = [](const auto& parameter) {
    return fmt::format("\n    {}{} {}", parameter.first,
                       parameter.first.ends_with('*') ? " __restrict__" : "", parameter.second);
  };

  std::string& source = emitted.kernel.source = context.comment;
  if (context.is_gpu) {
    emitted.kernel.headers = {"cuda/device/platform.cuh", "device/scalars.h", "cuda/device/threads.cuh"};
    if (cluster > 1) emitted.kernel.headers.emplace_back(kClusterHeader);
    // Two blocks of a cluster usually share a multiprocessor, so that one loads while the other waits.
    const std::string kind = cluster > 1 ? fmt::format("CLUSTER_KERNEL({}, {}, {})", threads, cluster,
                                                       resident_blocks > 0 ? resident_blocks : 2)
                             : resident_blocks > 0 ? fmt::format("KERNEL({}, {})", threads, resident_blocks)
                                                   : fmt::format("KERNEL({})", threads);
    const bool awaits_by_itself = body.text().find(kAwaitEarlierKernels) != std::string::npos;
    source += fmt::format("{} void {}({}) {{\n{}{}}}\n", kind, context.name, join(parameters, ",", declared),
                          awaits_by_itself ? "" : fmt::format("  {}\n", kAwaitEarlierKernels), body.text());
    return emitted;
  }
  // The compiler trusts __restrict__ on parameters, and not on local variables.
  emitted.kernel.headers = {"cpu/device/platform.h", "device/scalars.h"};
  source += fmt::format("static void {}_blocks({},\n    i64 first_block, i64 end_block) {{\n{}}}\n\n",
                        context.name, join(parameters, ",", declared), body.text());
  int position = 0;
  const auto unpacked = [&](const auto& parameter) {
    return fmt::format("({})arguments[{}]", parameter.first, position++);
  };
  source += fmt::format(
      "KERNEL void {0}(void* const* arguments, i64 first_block, i64 end_block) {{\n  {0}_blocks({1}, "
      "first_block, end_block);\n}}\n",
      context.name, join(parameters, ", ", unpacked));
  return emitted;
}

}  // namespace fusewright
