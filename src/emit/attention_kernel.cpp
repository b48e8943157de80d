// Prints an attention: its constants, and the small functions that a skeleton calls.

#include <algorithm>

#include "base/text.h"
#include "emit/c_syntax.h"
#include "emit/kernel.h"
#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "schedule/attention_masks.h"

namespace fusewright {
namespace {

class AttentionWriter {
 public:
  AttentionWriter(const AttentionProgram& program, const KernelContext& context)
      : program_(program),
        attention_(program.attention),
        schedule_(program.schedule),
        context_(context),
        code_(context.slots),
        real_(attention_.score->dtype),
        parts_(attention_.score),
        box_(attention_, parts_.is_seen) {
    if (program.mask_summary) {
      const Expr summary = substitute(program.mask_summary, {attention_.row(), attention_.key()},
                                      {box_.first_row, box_.first_key});
      box_.may_hold = box_.may_hold & less(0, summary);
      box_.must_hold = equal(summary, 2);
    }
    code_.bind(attention_.batch(), "batch");
    code_.bind(attention_.row(), "row");
    code_.bind(attention_.key(), "key");
    code_.bind(attention_.column(), "column");
    code_.bind(Attention::product(real_), "product");
    code_.bind(Attention::total(real_), "total");
    code_.bind(Attention::mean(real_), "mean");
  }

  EmittedKernel emit() {
    write_rows(0, "query_at", attention_.queries, attention_.rows, attention_.depth);
    write_rows(1, "key_at", attention_.key_features, attention_.keys, attention_.depth);
    write_rows(2, "value_at", attention_.values, attention_.keys, attention_.columns);
    std::vector<Store> written = {{program_.result_slot}, {program_.scratch_slot}};
    if (is_splitting()) {
      std::vector<std::string> pointers;
      for (int slot = program_.first_split_slot; slot <= scales_slot(); ++slot) {
        written.push_back({slot});
        pointers.push_back(code_.pointer(slot));
      }
      code_.line("split_operands<{}_constants>({}, query_at, key_at, value_at, {});", context_.name,
                 join(code_.values({attention_.rows, attention_.keys}), ", "), join(pointers, ", "));
    } else {
      program_.is_plain() ? write_plain_call() : write_tiled_call();
    }

    EmittedKernel emitted =
        wrap_as_kernel(code_, written, program_.threads(), context_, 1, has_warpgroups() ? 1 : 0);
    emitted.kernel.source.insert(context_.comment.size(), constants());
    for (const std::string_view header : headers())
      emitted.kernel.headers.push_back(fmt::format("cuda/device/{}.cuh", header));
    emitted.blocks = program_.blocks();
    emitted.shared_bytes = program_.shared_bytes();
    return emitted;
  }

 private:
  bool has_warpgroups() const { return schedule_.kind == AttentionSchedule::Kind::kWarpgroups; }
  bool is_splitting() const { return schedule_.kind == AttentionSchedule::Kind::kSplitting; }
  int scales_slot() const { return program_.first_split_slot + 3; }

  std::vector<std::string_view> headers() const {
    if (program_.is_plain()) return {"attention_plain"};
    if (is_splitting()) return {"attention_halves"};
    if (!has_warpgroups()) return {"fragments", "attention_instructions", "attention", "attention_warps"};
    return {"fragments",   "hopper",    "attention_instructions",
            "tensor_maps", "attention", "attention_warpgroups"};
  }

  std::string constants() const {
    std::string text = fmt::format("struct {}_constants {{\n", context_.name);
    const auto add = [&](std::string_view type, const std::string& definitions) {
      text += fmt::format("  static constexpr {} {};\n", type, definitions);
    };
    add("int", fmt::format("kThreads = {}, kDepth = {}, kColumns = {}", program_.threads(),
                           attention_.depth->payload, attention_.columns->payload));
    if (program_.is_plain()) add("int", fmt::format("kOwnColumns = {}", program_.own_columns()));
    if (!program_.is_plain()) add("int", fmt::format("kBlockKeys = {}", schedule_.block_keys));
    if (program_.is_plain() || is_splitting()) return text + "};\n\n";
    add("int", fmt::format("kPaddedDepth = {}, kPaddedColumns = {}, kSharedBytes = {}",
                           program_.padded_depth(), program_.padded_columns(), program_.shared_bytes()));
    add("int", fmt::format("kBlockRows = {}, kStages = {}, kParts = {}, kHalves = {}", schedule_.block_rows,
                           schedule_.stages, schedule_.parts, program_.halves()));
    add("int", has_warpgroups() ? fmt::format("kQueryStages = {}, kMostBlocks = {}", schedule_.query_stages,
                                              schedule_.most_blocks)
                                : fmt::format("kRowTiles = {}", schedule_.row_tiles));
    if (has_warpgroups())
      add("bool",
          fmt::format("kPairsTiles = {}, kTakesTurns = {}", schedule_.pairs_tiles, schedule_.takes_turns));
    add("bool",
        fmt::format("kIsRagged = {}, kSkipsBlocks = {}",
                    !divide_exactly(attention_.keys, schedule_.block_keys), !box_.may_hold.is_constant(1)));
    add("double", fmt::format("kScale = {}", parts_.scale));
    return text + fmt::format("  using Element = {};\n  using Result = {};\n}};\n\n",
                              storage_type(attention_.is_split() ? DType::kF16 : attention_.queries->stored),
                              storage_type(context_.slots[program_.result_slot].dtype));
  }

  void open_function(std::string_view name, std::string_view parameters) {
    code_.open(fmt::format("const auto {} = [=]({})", name, parameters));
  }

  void close_function(std::string_view type, Expr result) {
    code_.line("return {}({});", type, code_.value(result));
    code_.close(";");
  }

  void write_rows(int operand, std::string_view name, Expr element, Expr rows, Expr features) {
    const Expr access = find_all(Op::kRead, {&element, 1}).back();
    const Expr row = operand == 0 ? attention_.row() : attention_.key();
    const bool reads_halves = program_.first_split_slot >= 0 && !is_splitting();
    const Expr start = reads_halves ? (attention_.batch() * rows + row) * 2 * features
                                    : access[0] - (operand == 2 ? attention_.column() : attention_.feature());
    open_function(name, operand == 0 ? "int batch, int row" : "int batch, int key");
    code_.line("return {} + {};",
               code_.pointer(reads_halves ? program_.first_split_slot + operand : access->payload),
               code_.operand(start));
    code_.close(";");
  }

  std::string sizes() {
    return join(code_.values({attention_.batches, attention_.rows, attention_.keys}), ", ");
  }

  void write_plain_call() {
    const std::string_view real = storage_type(real_);
    open_function("score_of", fmt::format("int batch, int row, int key, {} product", real));
    close_function(real, attention_.score);
    open_function("finish", fmt::format("int batch, int row, int column, {0} mean, {0} total", real));
    const std::vector<std::string> texts =
        code_.values({attention_.position, select(attention_.gives_zeros, 0, Attention::mean(real_))});
    code_.line("{}[{}] = {};", code_.pointer(program_.result_slot), texts[0],
               to_storage(context_.slots[program_.result_slot].dtype, texts[1]));
    code_.close(";");
    const bool repairs = schedule_.kind == AttentionSchedule::Kind::kRepair;
    open_function("is_wanted", "int batch, int row, int column");
    close_function(
        "bool", repairs ? is_nan(read(program_.result_slot, DType::kF32, attention_.position, boolean(true)))
                        : boolean(true));
    code_.line(
        "attend_plainly<{}_constants, {}>({}, query_at, key_at, value_at, score_of, finish, is_wanted);",
        context_.name, repairs ? "double" : real, sizes());
  }

  void write_tiled_call() {
    open_function("result_at", "int batch, int row, int part");
    code_.line("return {} + {}{};", code_.pointer(program_.result_slot),
               code_.operand(attention_.position - attention_.column()),
               schedule_.parts > 1
                   ? fmt::format(" + part * {}", attention_.columns->payload + kStatisticsOfPart)
                   : "");
    code_.close(";");

    open_function("sight_of", "int batch, int first_row, int last_row, int first_key, int last_key");
    code_.bind(box_.first_row, "first_row");
    code_.bind(box_.last_row, "last_row");
    code_.bind(box_.first_key, "first_key");
    code_.bind(box_.last_key, "last_key");
    code_.line("return Sight{{{}}};", join(code_.values({box_.may_hold, box_.must_hold}), ", "));
    code_.close(";");

    open_function("sees", "int batch, int row, int key");
    close_function("bool", parts_.is_seen);

    open_function("score_of", "int batch, int row, int key, float product");
    // The model rounds its scores far more than this does.
    const auto is_tanh = [](Expr each) { return each == math("tanh", each[0]); };
    if (attention_.has_narrow_scores && attention_.queries->stored == DType::kBF16 &&
        std::ranges::any_of(find_all(Op::kMath, {&parts_.unscaled, 1}), is_tanh))
      code_.line("const auto tanhf = [](float x) {{ return quick_tanh(x); }};");
    close_function("float", parts_.unscaled);

    open_function("gives_zeros", "float total");
    close_function("bool", attention_.gives_zeros);

    code_.line("const auto work = attention_work({}, {},", sizes(),
               attention_.is_split() ? code_.pointer(scales_slot()) : "nullptr");
    code_.line("    query_at, key_at, value_at, result_at, sight_of, sees, score_of, gives_zeros);");
    has_warpgroups() ? code_.line("attend_by_warpgroups<{}_constants>(work, {});", context_.name,
                                  code_.pointer(program_.scratch_slot))
                     : code_.line("attend_by_warps<{}_constants>(work);", context_.name);
  }

  const AttentionProgram& program_;
  const Attention& attention_;
  const AttentionSchedule& schedule_;
  const KernelContext& context_;
  CodeWriter code_;
  const DType real_;
  const ScoreParts parts_;
  BoxTruth box_;
};

}  // namespace

EmittedKernel emit_kernel(const AttentionProgram& program, const KernelContext& context) {
  return AttentionWriter(program, context).emit();
}

}  // namespace fusewright
