// Prints a matmul or convolution as a Triton kernel around tl.dot. The factors and what follows the sum are
// expressions over tiles of subscripts, so a convolution gathers its input and stores no im2col.

#include <algorithm>

#include "base/text.h"
#include "emit/c_syntax.h"
#include "emit/kernel.h"
#include "emit/triton/syntax.h"
#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "passes/masks.h"

namespace fusewright {
namespace {

enum DotAxis { kChunkAxis = 44, kLaneAcrossAxis, kLaneDownAxis };

// Past this depth, a float32 total would drift.
constexpr int64_t kDeepestFloatSum = 1 << 15;

// Masks the reads that vary along the depth, and folds each select of a read or zero into the read's mask, so
// that Triton can copy the tile asynchronously.
Expr with_masked_reads(Expr factor, Expr within_depth, uint64_t tile_axes) {
  const auto masked = [&](Expr read, Expr condition) {
    std::vector<Expr> conditions;
    add_conjuncts(read[1] & condition, conditions);
    // What varies along the same axes is combined first, while it is still a vector.
    std::ranges::stable_sort(conditions, {}, [&](Expr each) { return each->axes & tile_axes; });
    return rebuild(read, {read[0], all_of(conditions)});
  };
  const auto covers = [&](Expr read, Expr condition) {
    return (condition->axes & tile_axes & ~read[0]->axes) == 0;
  };
  return Rewriter([&](Expr expr, const std::vector<Expr>& inputs) {
    if (!expr.is(Op::kRead) && !expr.is(Op::kSelect)) return Expr();
    const Expr whole = rebuild(expr, inputs);
    if (expr.is(Op::kRead))
      return whole.is(Op::kRead) && covers(whole, within_depth) ? masked(whole, within_depth) : whole;
    const auto [condition, value] = split_mask(whole);
    return value.is(Op::kRead) ? masked(value, condition) : whole;
  })(select(within_depth, factor, 0));
}

class DotKernelWriter {
 public:
  DotKernelWriter(const DotProgram& program, const KernelContext& context)
      : program_(program),
        form_(program.form),
        tile_(program.schedule),
        context_(context),
        code_(context.slots, Language::kTriton),
        blocks_down_(ceil_div(form_.rows, tile_.rows)),
        blocks_across_(ceil_div(form_.columns, tile_.columns)),
        chunk_(axis(kChunkAxis, ceil_div(form_.depth, tile_.depth * tile_.pieces))) {}

  EmittedKernel write() {
    write_place();
    write_sum();
    write_results();
    EmittedKernel emitted = wrap_as_triton_kernel(code_, "", context_);
    if (form_.arithmetic == Arithmetic::kSplit)
      emitted.kernel.headers.emplace_back("triton/device/split_dot.py");
    emitted.blocks = form_.batches * blocks_down_ * blocks_across_;
    emitted.threads = 32 * tile_.warps;
    return emitted;
  }

 private:
  // A single column is multiplied element by element, and summed at the end.
  bool is_by_vector() const { return form_.columns == 1; }

  void write_place() {
    code_.line("block = tl.program_id(0)");
    if (form_.batches != 1) {
      const std::string each = code_.operand(blocks_down_ * blocks_across_);
      code_.line("batch, block = block // {0}, block % {0}", each);
      code_.bind(form_.batch(), "batch");
    }
    if (blocks_down_->range.high <= tile_.group) {
      code_.line("down, across = block % {0}, block // {0}", code_.operand(blocks_down_));
    } else {
      const std::string each = code_.operand(blocks_across_ * tile_.group);
      code_.line("top, block = block // {0} * {1}, block % {0}  # A band of rows at a time stays in L2.",
                 each, tile_.group);
      code_.line("height = tl.minimum({} - top, {})", code_.value(blocks_down_), tile_.group);
      code_.line("down, across = top + block % height, block // height");
    }
    write_side(form_.m(), "m", "down", tile_.rows, !tile_.is_transposed);
    if (!is_by_vector()) write_side(form_.n(), "n", "across", tile_.columns, tile_.is_transposed);
  }

  // What overhangs the matrix wraps round, so that only the stores need a mask for it.
  void write_side(Expr side, const std::string& name, const char* block, int length, bool is_first) {
    code_.line("{} = {}{} * {} + tl.arange(0, {}){}", name, block,
               needs_64_bits(side[0] + length) ? ".to(tl.int64)" : "", length, length,
               is_first ? "[:, None]" : "[None, :]");
    code_.bind(side, name);
    if (divide_exactly(side[0], length)) return;
    code_.line("{0}_mask, {0} = {0} < {1}, {0} % {1}", name, code_.operand(side[0]));
    masks_.push_back(name + "_mask");
  }

  Expr tile_of(Expr factor, Expr side, int piece, Expr lane) const {
    const Expr k = (chunk_ * tile_.pieces + piece) * tile_.depth + lane;
    const Expr within =
        divide_exactly(form_.own_depth, tile_.depth) ? boolean(true) : less(k, form_.own_depth);
    return with_masked_reads(substitute(factor, form_.k(), k), within, side->axes | lane->axes);
  }

  void write_operand(const char* name, Expr value, uint64_t axes, const std::string& shape) {
    if (value.is(Op::kRound) && value->stored == form_.operand_type) value = value[0];
    if (value.is(Op::kCast) && value[0].is(Op::kRead) && value[0]->stored == form_.operand_type)
      value = value[0];
    std::string text;
    if (value.is(Op::kRead) && value->stored == form_.operand_type) {
      text = triton::raw_load_text(value, code_.pointer(value->payload), code_.named_values(value->operands));
    } else {
      text = value.is(Op::kConstant) ? triton::full_text("", value) : code_.named_values({value})[0];
      if (value->dtype != form_.operand_type)
        text += fmt::format(".to({})", triton::type_name(form_.operand_type));
    }
    code_.line("{} = {}", name,
               (axes & ~value->axes) == 0 ? text : fmt::format("tl.broadcast_to({}, [{}])", text, shape));
  }

  bool is_float32() const { return form_.arithmetic.value_or(Arithmetic::kSplit) == Arithmetic::kSplit; }

  // The operands of tl.dot, in its order.
  std::vector<Expr> factors_of(int piece) const {
    const bool turned = tile_.is_transposed;
    const Expr left = tile_of(form_.left, form_.m(), piece, turned ? down_ : across_);
    std::vector factors = {
        program_.left_is_rounded ? left : form_.rounded(left),
        form_.rounded(tile_of(form_.right, form_.n(), piece, turned || is_by_vector() ? across_ : down_))};
    if (turned) std::swap(factors[0], factors[1]);
    return factors;
  }

  void write_product(const std::vector<Expr>& factors) {
    if (is_by_vector()) return code_.line("total += {}", join(code_.named_values(factors), " * "));
    const bool turned = tile_.is_transposed;
    write_operand("first", factors[0], (turned ? form_.n() : form_.m())->axes | across_->axes,
                  fmt::format("{}, {}", turned ? tile_.columns : tile_.rows, tile_.depth));
    write_operand("second", factors[1], (turned ? form_.m() : form_.n())->axes | down_->axes,
                  fmt::format("{}, {}", tile_.depth, turned ? tile_.rows : tile_.columns));
    if (is_float32()) {
      code_.line("total += {}", form_.arithmetic ? "split_dot(first, second)"
                                                 : "tl.dot(first, second, input_precision=\"ieee\")");
    } else {
      code_.line("total = tl.dot(first, second, total{})",
                 form_.arithmetic == Arithmetic::kTf32 ? ", input_precision=\"tf32\""
                 : is_float(form_.operand_type)        ? ""
                                                       : ", out_dtype=tl.int32");
    }
  }

  void write_sum() {
    const bool is_wide = is_float32() && form_.depth->range.high > kDeepestFloatSum;
    code_.line("k_across, k_down = tl.arange(0, {0})[None, :], tl.arange(0, {0})[:, None]", tile_.depth);
    code_.bind(across_, "k_across");
    code_.bind(down_, "k_down");
    code_.line("total = tl.zeros([{}, {}], {})", tile_.is_transposed ? tile_.columns : tile_.rows,
               is_by_vector()        ? tile_.depth
               : tile_.is_transposed ? tile_.rows
                                     : tile_.columns,
               triton::type_name(is_wide ? DType::kF64 : program_.total->dtype));
    if (chunk_ != 0) {
      code_.hoist(factors_of(0), {chunk_});
      code_.open(fmt::format("for step in tl.range({}, num_stages={})",
                             code_.value(ceil_div(form_.own_depth, tile_.depth * tile_.pieces)),
                             tile_.stages));
      code_.line("chunk = tl.cast(step, tl.int32)");
      code_.bind(chunk_, "chunk");
    }
    for (int piece = 0; piece < tile_.pieces; ++piece) write_product(factors_of(piece));
    if (chunk_ != 0) code_.close();
    if (is_by_vector()) code_.line("total = tl.sum(total, 1)[:, None]");
    if (is_wide) code_.line("total = total.to(tl.float32)");
  }

  void write_results() {
    code_.bind(program_.total, "total");
    if (!form_.exists.is_constant(1)) masks_.push_back(code_.named_values({form_.exists})[0]);
    for (const Store& store : program_.stores) {
      const std::vector<std::string> texts = code_.named_values({store.offset, store.value});
      code_.line("tl.store({} + {}, {}{}{})", code_.pointer(store.slot), texts[0], texts[1],
                 masks_.empty() ? "" : ", ", join(masks_, " & "));
    }
  }

  const DotProgram& program_;
  const MatrixForm& form_;
  const DotSchedule& tile_;
  const KernelContext& context_;
  CodeWriter code_;
  const Expr blocks_down_;
  const Expr blocks_across_;
  const Expr chunk_;
  const Expr across_ = axis(kLaneAcrossAxis, tile_.depth);
  const Expr down_ = axis(kLaneDownAxis, tile_.depth);
  std::vector<std::string> masks_;
};

}  // namespace

EmittedKernel emit_kernel(const DotProgram& program, const KernelContext& context) {
  return DotKernelWriter(program, context).write();
}

}  // namespace fusewright
