// Prints a skinny contraction: its constants, and the four small functions that the skeleton calls.

#include "emit/c_syntax.h"
#include "emit/kernel.h"
#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "schedule/skinny.h"

namespace fusewright {
namespace {

std::string constants_of(const SkinnyProgram& program, const KernelContext& context) {
  const Contraction& contraction = program.contraction;
  const SkinnySchedule& schedule = program.schedule;
  std::string text = fmt::format("struct {}_constants {{\n", context.name);
  text += fmt::format("  static constexpr int kRows = {}, kColumns = {}, kDepth = {};\n", contraction.rows,
                      contraction.columns, program.padded_depth);
  text += fmt::format("  static constexpr Coding kCoding = {};\n",
                      std::array{"kLinear", "kTable", "kFloat"}[static_cast<int>(contraction.coding)]);
  text += fmt::format(
      "  static constexpr int kBits = {}, kGroupDepth = {}, kGroups = {}, kPeriod = {}, kTerms = {};\n",
      contraction.bits, program.padded_group, program.groups, program.period, program.stored_terms);
  if (!context.is_gpu) {
    return text + fmt::format("  static constexpr int kRowsPerPass = {};\n  using Weight = {};\n}};\n\n",
                              schedule.rows_per_pass, storage_type(contraction.factor_type));
  }
  const SkinnySharedMemory shared(program);
  const bool has_shift = !program.offset.is_constant(0) || !program.bias.is_constant(0);
  text += fmt::format("  static constexpr bool kCentresCodes = {}, kHasShift = {};\n", program.centres_codes,
                      has_shift);
  text += fmt::format(
      "  static constexpr int kTilesPerWarp = {}, kColumnWarps = {}, kDepthWarps = {}, kChunksInFlight = "
      "{};\n",
      schedule.tiles_per_warp, schedule.column_warps, schedule.depth_warps, schedule.chunks_in_flight);
  text += fmt::format("  static constexpr Staging kStaging = {};\n",
                      std::array{"kDirect", "kCopied", "kComputed"}[static_cast<int>(schedule.staging)]);
  text += fmt::format(
      "  static constexpr int kPieces = {}, kInputStride = {}, kActivationsOffset = {}, kPartialSumsOffset = "
      "{};\n",
      program.pieces, shared.activation_stride, shared.activations, shared.partial_sums);
  return text + fmt::format("  using Operand = {};\n}};\n\n", storage_type(program.operand_type));
}

void write_functions(const SkinnyProgram& program, const KernelContext& context, CodeWriter& code) {
  code.open("const auto terms_of = [](auto stored)");
  for (int term = 0; term < program.stored_terms; ++term) {
    code.bind(variable(term, DType::kF32),
              from_storage(context.slots[program.terms_slot].dtype, fmt::format("stored({})", term)));
  }
  const std::vector<std::string> terms = code.values({program.scale, program.offset, program.bias});
  code.line("return GroupTerms{{{}, {}, {}}};", terms[0], terms[1], terms[2]);
  code.close(";");

  code.bind(program.contraction.m(), "m");
  code.bind(program.contraction.n(), "n");
  code.bind(program.padded_k, "k");
  code.open("const auto activation = [=](int m, int k) -> float");
  code.line("return {};", code.value(program.activation));
  code.close(";");

  code.open("const auto product = [=](int m, int k, int n)");
  code.line("return activation(m, k) * ({});", code.value(program.weight));
  code.close(";");

  code.open("const auto finish = [=](int m, int n, float total)");
  code.bind(program.total, "total");
  for (const Store& store : program.stores) {
    const std::vector<std::string> texts = code.values({store.offset, store.value});
    code.line("{}[{}] = {};", code.pointer(store.slot), texts[0],
              to_storage(context.slots[store.slot].dtype, texts[1]));
  }
  code.close(";");
}

}  // namespace

EmittedKernel emit_kernel(const SkinnyProgram& program, const KernelContext& context) {
  CodeWriter code(context.slots);
  write_functions(program, context, code);
  const auto pointer = [&](int slot, const char* none = "nullptr") {
    return slot >= 0 ? code.pointer(slot) : none;
  };
  code.line("skinny_contraction<{}_constants>({}{}, {}, {}, {},", context.name,
            context.is_gpu ? "" : "first_block, end_block, ", pointer(program.codes_slot),
            pointer(program.terms_slot, "(const float*)nullptr"), pointer(program.table_slot),
            pointer(program.activations_slot));
  code.line("    terms_of, {}product, finish);", context.is_gpu ? "activation, " : "");

  const SkinnySchedule& schedule = program.schedule;
  EmittedKernel emitted = wrap_as_kernel(
      code, program.stores, context.is_gpu ? 32 * schedule.column_warps * schedule.depth_warps : 0, context);
  emitted.kernel.source.insert(context.comment.size(), constants_of(program, context));
  emitted.kernel.headers.emplace_back(context.is_gpu ? "cuda/device/skinny.cuh" : "cpu/device/skinny.h");
  emitted.blocks = ceil_divide(program.contraction.columns,
                               program.tile_columns * schedule.tiles_per_warp * schedule.column_warps);
  emitted.shared_bytes = context.is_gpu ? static_cast<int>(SkinnySharedMemory(program).total) : 0;
  return emitted;
}

}  // namespace fusewright
