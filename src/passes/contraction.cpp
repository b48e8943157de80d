#include "passes/contraction.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/value_sets.h"

namespace fusewright {
namespace {

// Apart from those of any node or group, so that substitution cannot confuse them.
constexpr int kFirstContractionAxis = 40;
constexpr int64_t kShortestGroup = 16;

Expr as_float(Expr value) { return promote(value, DType::kF32); }

// Zero is dropped from sums and absorbs products here, since it marks a term that is absent.
Expr term_sum(Expr a, Expr b) { return a.is_constant(0) ? b : b.is_constant(0) ? a : a + b; }

// scale * (core + offset) + bias, where only the core may change within a group.
struct Affine {
  Expr core;
  Expr scale = real(1, DType::kF32);
  Expr offset = real(0, DType::kF32);
  Expr bias = real(0, DType::kF32);

  Affine plus(Expr amount) const {
    if (scale.is_constant(1) && bias.is_constant(0)) return {core, scale, term_sum(offset, amount), bias};
    return {core, scale, offset, term_sum(bias, amount)};
  }
  Affine scaled(Op op, Expr factor) const {
    return {core, binary(op, scale, factor), offset, bias.is_constant(0) ? bias : binary(op, bias, factor)};
  }
};

class WeightAnalysis {
 public:
  WeightAnalysis(Contraction& found, bool keeps_roundings)
      : found_(found), keeps_roundings_(keeps_roundings) {}

  bool decode(Expr weight) {
    const Affine parts = affine(weight);
    const auto run = [&](Expr term) {
      const int64_t length = constant_run_length(term, found_.k());
      return length == found_.depth ? 0 : length;
    };
    const int64_t group = std::gcd(std::gcd(run(parts.scale), run(parts.offset)), run(parts.bias));
    const std::optional<Codes> codes = codes_of(parts.core);
    if (!codes || (group != 0 && group < kShortestGroup)) return false;
    found_.group = group != 0 ? group : found_.depth;
    found_.coding = codes->coding;
    found_.bits = codes->bits;
    found_.code = codes->code;
    found_.table = codes->coding == Coding::kTable ? codes->table : real(0, DType::kF32);
    found_.scale = parts.scale;
    found_.offset = term_sum(parts.offset, real(codes->lowest, DType::kF32));
    found_.bias = parts.bias;
    return true;
  }

 private:
  struct Codes {
    Coding coding;
    int bits;
    Expr code;
    Expr table;
    double lowest = 0;  // Of linear codes: the value that code 0 stands for.
  };

  bool is_coarse(Expr expr) const {
    return constant_run_length(expr, found_.k()) >= std::min(kShortestGroup, found_.depth);
  }

  Affine affine(Expr expr) {
    if (may_wrap(expr)) return affine_despite_wrapping(expr);
    switch (expr->op) {
      case Op::kCast:
        return is_float(expr[0]->dtype) || expr[0]->dtype == DType::kIndex ? Affine{expr} : affine(expr[0]);
      case Op::kRound:
        if (keeps_roundings_ || expr->stored != found_.factor_type || expr[0].is(Op::kLoad)) return {expr};
        found_.dropped_a_rounding = true;
        return affine(expr[0]);
      case Op::kNegate:
        return affine(expr[0]).scaled(Op::kMul, real(-1, DType::kF32));
      case Op::kAdd:
      case Op::kSub:
      case Op::kMul:
      case Op::kDiv:
        return affine_of_arithmetic(expr);
      case Op::kSelect:
        return expr[0]->reads_memory ? Affine{expr} : affine_of_either(expr);
      default:
        return {expr};
    }
  }

  // (a - b).to(int8) of unsigned bytes wraps twice, and so not at all where the difference fits.
  Affine affine_despite_wrapping(Expr expr) {
    const bool converts_sum = expr.is(Op::kCast) && (expr[0].is(Op::kAdd) || expr[0].is(Op::kSub)) &&
                              !is_float(expr[0]->dtype) && size_of(expr[0]->dtype) == 1 &&
                              size_of(expr->dtype) == 1;
    if (!converts_sum) return {expr};
    const Expr exact = binary(expr[0]->op, cast(expr[0][0], DType::kI32), cast(expr[0][1], DType::kI32));
    return exact->range.within(Interval::of(expr->dtype)) ? affine(exact) : Affine{expr};
  }

  Affine affine_of_arithmetic(Expr expr) {
    const Op op = expr->op;
    if (op == Op::kDiv && !is_float(expr->dtype)) return {expr};
    if (is_coarse(expr[1])) {
      const Expr term = as_float(expr[1]);
      if (op == Op::kMul || op == Op::kDiv) return affine(expr[0]).scaled(op, term);
      return affine(expr[0]).plus(op == Op::kSub ? -term : term);
    }
    if (!is_coarse(expr[0]) || op == Op::kDiv) return {expr};
    if (op == Op::kMul) return affine(expr[1]).scaled(op, as_float(expr[0]));
    return affine(expr[1])
        .scaled(Op::kMul, real(op == Op::kSub ? -1 : 1, DType::kF32))
        .plus(as_float(expr[0]));
  }

  // Halves that were dequantised apart and then interleaved.
  Affine affine_of_either(Expr expr) {
    const Affine a = affine(expr[1]);
    const Affine b = affine(expr[2]);
    const auto either = [&](Expr x, Expr y) { return select(expr[0], x, y); };
    const bool same_type = a.core->dtype == b.core->dtype;
    const Affine both = {same_type ? either(a.core, b.core) : either(as_float(a.core), as_float(b.core)),
                         either(a.scale, b.scale), either(a.offset, b.offset), either(a.bias, b.bias)};
    return is_coarse(both.scale) && is_coarse(both.offset) && is_coarse(both.bias) ? both : Affine{expr};
  }

  // Of those that apply, the narrowest; linear codes need no lookup, so they win ties.
  std::optional<Codes> codes_of(Expr core) {
    std::optional<Codes> best;
    for (const std::optional<Codes>& codes :
         {linear_codes(core), looked_up_codes(core), enumerated_codes(core)}) {
      if (codes && (!best || codes->bits < best->bits)) best = codes;
    }
    const DType type = found_.factor_type;
    if (best || size_of(type) != 2 || !is_float(core->dtype) || !exactly_fits(core, type) ||
        operation_count({&core, 1}) > 1)
      return best;
    return Codes{Coding::kFloat, 16, cast(to_bits(as_float(core), type, DType::kU16), DType::kI32)};
  }

  std::optional<Codes> linear_codes(Expr core) {
    const std::optional<ValueSets::Set> values = value_sets_.of(core);
    if (!values || std::ranges::any_of(*values, [](double value) { return value != std::trunc(value); }))
      return std::nullopt;
    const double lowest = *values->begin();
    const double span = *values->rbegin() - lowest;
    if (span > 255 || std::abs(lowest) > 0x1p23) return std::nullopt;
    return Codes{Coding::kLinear,
                 span < 16 ? 4 : 8,
                 cast(core, DType::kI32) - static_cast<int64_t>(lowest),
                 {},
                 lowest};
  }

  // A function of one narrow number and nothing else that varies.
  std::optional<Codes> looked_up_codes(Expr core) {
    if (core.is(Op::kSelect) && !core[0]->reads_memory) {
      std::optional<Codes> a = looked_up_codes(core[1]);
      const std::optional<Codes> b = looked_up_codes(core[2]);
      if (!a || !b || a->table != b->table) return std::nullopt;
      a->code = select(core[0], a->code, b->code);
      return a;
    }
    std::optional<Codes> best;
    for (const Expr key : post_order(core)) {
      const bool is_float8 = is_float(key->dtype) && size_of(key->stored) == 1;
      const std::optional<Codes> linear = key->reads_memory && !is_float8 ? linear_codes(key) : std::nullopt;
      if (!linear && !is_float8) continue;
      const Expr entry = axis(kFirstContractionAxis + 3, linear ? 1 << linear->bits : 256);
      const Expr table = substitute(core, key,
                                    linear ? cast(entry + static_cast<int64_t>(linear->lowest), key->dtype)
                                           : from_bits(cast(entry, DType::kU8), key->stored));
      if (table->axes != entry->axes || (best && best->bits <= (linear ? linear->bits : 8))) continue;
      best = {Coding::kTable, linear ? linear->bits : 8,
              linear ? linear->code : cast(to_bits(key, key->stored, DType::kU8), DType::kI32),
              as_float(table)};
    }
    return best;
  }

  // A few values that are computed from bits, as a 4-bit float's are.
  std::optional<Codes> enumerated_codes(Expr core) {
    const std::optional<ValueSets::Set> values = value_sets_.of(core);
    if (!values || values->size() > 16) return std::nullopt;
    Codes codes{Coding::kTable, 4, integer(0, DType::kI32), real(0, DType::kF32)};
    int position = 0;
    for (const double value : *values) {
      codes.code = select(equal(core, real(value, core->dtype)), position, codes.code);
      codes.table = select(equal(axis(kFirstContractionAxis + 3, 16), position++), real(value, DType::kF32),
                           codes.table);
    }
    return codes;
  }

  Contraction& found_;
  bool keeps_roundings_;
  ValueSets value_sets_;
};

// A product, sorted into the factors that read nothing but weights and vary with the result, and the others.
struct Factors {
  Expr weight = real(1, DType::kF32);
  Expr activation = real(1, DType::kF32);
};

void sort_factors(Expr product, const std::vector<bool>& fixed, uint64_t result_axes, Factors& factors) {
  const auto is_fixed = [&](Expr loaded) { return fixed[loaded->payload]; };
  const std::vector<Expr> loads = find_all(Op::kLoad, {&product, 1});
  const auto varies = [&](Expr loaded) { return is_fixed(loaded) && (loaded->axes & result_axes) != 0; };
  if (std::ranges::all_of(loads, is_fixed) && std::ranges::any_of(loads, varies)) {
    factors.weight = factors.weight * product;
  } else if (product.is(Op::kMul) && std::ranges::any_of(loads, varies)) {
    for (const Expr factor : product->operands) sort_factors(factor, fixed, result_axes, factors);
  } else {
    factors.activation = factors.activation * product;
  }
}

}  // namespace

Expr Contraction::m() const { return axis(kFirstContractionAxis, rows); }
Expr Contraction::n() const { return axis(kFirstContractionAxis + 1, columns); }
Expr Contraction::k() const { return axis(kFirstContractionAxis + 2, depth); }
Expr Contraction::entry() const { return axis(kFirstContractionAxis + 3, 1 << bits); }

std::string Contraction::describe() const {
  const char* kind = coding == Coding::kLinear  ? "integer"
                     : coding == Coding::kTable ? "table-coded"
                                                : "float";
  const std::string groups = group < depth ? fmt::format(" in groups of {}", group) : "";
  return fmt::format("{}x{} times {}x{} with {}-bit {} weights{}", rows, depth, depth, columns, bits, kind,
                     groups);
}

std::optional<Contraction> find_contraction(const Graph& graph, const Node& node,
                                            const std::vector<bool>& fixed, bool keeps_roundings,
                                            int64_t most_rows) {
  if (node.kind != NodeKind::kReduce || node.monoid != simple_monoid(Op::kAdd, DType::kF32))
    return std::nullopt;
  const Shape& shape = graph.shape_of(node);
  Factors factors;
  sort_factors(node.body[0], fixed, (uint64_t{1} << shape.size()) - 1, factors);
  if (!factors.weight->reads_memory || !factors.activation->reads_memory ||
      (factors.weight->axes >> shape.size()) == 0)
    return std::nullopt;

  const Index axes = axes_over(concatenated(shape, node.reduced));
  Shape row_shape(shape.size(), 1);
  Shape column_shape(shape.size(), 1);
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    const bool is_column = factors.weight.depends_on(axes[dimension]);
    if (is_column && factors.activation.depends_on(axes[dimension])) return std::nullopt;
    (is_column ? column_shape : row_shape)[dimension] = shape[dimension];
  }
  const auto count = [](const Shape& extents) { return element_count(extents).as_integer().value_or(0); };
  const Expr rows = element_count(row_shape);
  Contraction found{rows->range.high, count(column_shape), count(node.reduced),
                    node.factor_type.value_or(DType::kF32)};
  if (found.rows < 1 || found.rows > most_rows || found.columns < 2 || found.depth < kShortestGroup ||
      factors.weight->has_symbol || size_of(found.factor_type) < 2) {
    return std::nullopt;
  }

  // When there are fewer rows than the most, the rest repeat the last.
  Index index = unflatten(minimum(found.m(), rows - 1), row_shape);
  std::ranges::transform(index, unflatten(found.n(), column_shape), index.begin(), std::plus());
  found.position = flatten(index, shape);
  Rewriter in_matrix_terms;
  in_matrix_terms.replace(axes, concatenated(index, unflatten(found.k(), node.reduced)));
  found.activation = in_matrix_terms(factors.activation);
  return WeightAnalysis(found, keeps_roundings).decode(in_matrix_terms(factors.weight)) ? std::optional(found)
                                                                                        : std::nullopt;
}

}  // namespace fusewright
