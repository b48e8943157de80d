#include "emit/plan_builder.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "emit/c_syntax.h"
#include "emit/kernel.h"
#include "ir/arithmetic.h"
#include "ir/printer.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

constexpr size_t kMostLinesInComment = 12;

// Names a kernel after its last few operators that compute something.
std::string name_from(const std::vector<Origin>& origins) {
  static constexpr std::string_view kQuiet[] = {"view",      "expand", "clone", "permute",  "squeeze",
                                                "unsqueeze", "alias",  "slice", "_to_copy", "copy"};
  std::vector<std::string> words;
  for (auto origin = origins.rbegin(); origin != origins.rend() && words.size() < 3; ++origin) {
    const std::string word = identifier_from(replace_all(origin->op, "native_", ""));
    if (std::ranges::count(kQuiet, origin->op) == 0 && std::ranges::count(words, word) == 0)
      words.insert(words.begin(), word);
  }
  return words.empty() ? "copy" : join(words, "_");
}

std::string comment_on(const std::vector<Origin>& origins) {
  std::vector<std::string> lines;
  for (const Origin& origin : origins) {
    const std::string line =
        comment_from("  " + (origin.layer.empty() ? "" : origin.layer + ", ") + origin.place());
    if (!origin.file.empty() && std::ranges::count(lines, line) == 0) lines.push_back(line);
  }
  if (lines.size() > kMostLinesInComment) {
    lines[kMostLinesInComment - 1] =
        comment_from(fmt::format("  and {} more lines", lines.size() - kMostLinesInComment + 1));
    lines.resize(kMostLinesInComment);
  }
  return lines.empty() ? "" : "// Fuses:\n" + join(lines, "");
}

int first_stored_slot(const SkinnyProgram& program) { return program.stores.at(0).slot; }
int first_stored_slot(const MatrixProgram& program) { return program.stores.at(0).slot; }
int first_stored_slot(const DotProgram& program) { return program.stores.at(0).slot; }
int first_stored_slot(const TiledProgram& program) { return program.stores().at(0).slot; }
int first_stored_slot(const AttentionProgram& program) { return program.result_slot; }
int first_stored_slot(const auto& program) { return program.sweeps.stores.at(0).slot; }

int slot_made_by(const Program& program) {
  return std::visit([](const auto& each) { return first_stored_slot(each); }, program);
}

}  // namespace

Size size_from(Expr size) {
  using enum Size::Kind;
  static const std::map<Op, Size::Kind> kinds = {{Op::kMul, kMultiply},
                                                 {Op::kFloorDiv, kFloorDivide},
                                                 {Op::kMod, kModulo},
                                                 {Op::kMin, kMin},
                                                 {Op::kMax, kMax}};
  if (size.is(Op::kConstant) || size.is(Op::kSymbol))
    return {size.is(Op::kSymbol) ? kSymbol : kConstant, size->payload};
  if (kinds.contains(size->op)) return {kinds.at(size->op), 0, {size_from(size[0]), size_from(size[1])}};
  FUSEWRIGHT_CHECK(size.is(Op::kSum), "{} is not a size", to_string(size));
  std::optional<Size> total =
      size->payload != 0 ? std::optional(Size{kConstant, size->payload}) : std::nullopt;
  for (size_t term = 0; term < size->operands.size(); ++term) {
    Size part = size_from(size[term]);
    if (size->coefficients[term] != 1) part = {kMultiply, 0, {part, {kConstant, size->coefficients[term]}}};
    total = total ? Size{kAdd, 0, {part, *total}} : part;
  }
  return *total;
}

std::vector<Size> sizes_from(const Shape& shape) {
  std::vector<Size> sizes;
  std::ranges::transform(shape, std::back_inserter(sizes), size_from);
  return sizes;
}

PlanBuilder::PlanBuilder(std::string architecture, const std::vector<SizeSymbol>& symbols) {
  plan_.architecture = std::move(architecture);
  for (const SizeSymbol& symbol : symbols)
    plan_.symbols.push_back({symbol.name, symbol.range.low, symbol.range.high});
}

int PlanBuilder::add_buffer(Buffer buffer) {
  plan_.buffers.push_back(std::move(buffer));
  return static_cast<int>(plan_.buffers.size()) - 1;
}

Step PlanBuilder::emit_step(const Program& program, const Candidate& candidate, const Placement& placement,
                            bool packs_weights) {
  const bool is_main =
      std::holds_alternative<TiledProgram>(program) || std::holds_alternative<AttentionProgram>(program);
  const Slot& made = candidate.slots[slot_made_by(program)];
  const bool is_early = &program != &candidate.run.back() && !is_main;
  const bool clears = is_early && made.value >= 0 && &program == &candidate.run.front();
  const bool is_helper = packs_weights || (is_early && made.value < 0);
  const std::string name = fmt::format("{}_k{}",
                                       clears      ? "clear"
                                       : is_helper ? "make_" + identifier_from(made.name)
                                                   : name_from(placement.origins),
                                       plan_.kernels.size());
  const std::string comment =
      clears      ? comment_from("Gives a scatter its starting values.")
      : is_helper ? comment_from(fmt::format("Lays out the {} of a matmul.",
                                             made.name == "staged" ? "activations" : made.name))
                  : comment_on(placement.origins);
  const KernelContext context{name, comment, plan_.is_for_gpu(), static_cast<int>(plan_.symbols.size()),
                              candidate.slots};
  EmittedKernel emitted = std::visit([&](const auto& each) { return emit_kernel(each, context); }, program);
  for (const std::string& header : emitted.kernel.headers)
    plan_.headers[header] = embedded_contents(kernel_headers(), header);
  plan_.kernels.push_back(std::move(emitted.kernel));
  return {static_cast<int>(plan_.kernels.size()) - 1, emitted.slots, size_from(emitted.blocks),
          emitted.threads, emitted.shared_bytes};
}

std::vector<std::string> PlanBuilder::add(const Candidate& candidate, Placement placement) {
  std::vector<Step>& steps = emitted_[placement.identity];
  if (steps.empty()) {
    for (const Program& program : candidate.prepare)
      steps.push_back(emit_step(program, candidate, placement, true));
    for (const Program& program : candidate.run)
      steps.push_back(emit_step(program, candidate, placement, false));
  }
  for (auto added = std::ssize(placement.buffers); added < std::ssize(candidate.slots); ++added) {
    const Slot& slot = candidate.slots[added];
    const bool is_kept =
        std::ranges::count(candidate.prepare, added, slot_made_by) > 0 && !placement.prepares_weights;
    placement.buffers.push_back(add_buffer({slot.name,
                                            is_kept ? BufferRole::kPrepared : BufferRole::kTemporary,
                                            slot.dtype,
                                            {size_from(slot.count)}}));
  }
  std::vector<std::string> names;
  for (size_t each = 0; each < steps.size(); ++each) {
    const bool is_preparation = placement.prepares_weights || each < candidate.prepare.size();
    Step& step = (is_preparation ? plan_.prepare : plan_.run).emplace_back(steps[each]);
    for (int& slot : step.buffers) slot = placement.buffers[slot];
    if (each >= candidate.prepare.size()) names.push_back(plan_.kernels[step.kernel].name);
  }
  return names;
}

Plan plan_for_candidate(const Candidate& candidate, const std::string& architecture,
                        const std::vector<SizeSymbol>& symbols) {
  PlanBuilder builder(architecture, symbols);
  PlanBuilder::Placement placement;
  for (const Slot& slot : candidate.slots) {
    if (slot.value < 0) break;
    const BufferRole role = slot.is_written ? BufferRole::kOutput : BufferRole::kInput;
    placement.buffers.push_back(builder.add_buffer({slot.name, role, slot.dtype, {size_from(slot.count)}}));
  }
  builder.add(candidate, std::move(placement));
  return std::move(builder.plan());
}

}  // namespace fusewright
