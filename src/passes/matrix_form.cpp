#include "passes/matrix_form.h"

#include <algorithm>
#include <array>

#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/masks.h"
#include "passes/products.h"

namespace fusewright {
namespace {

enum MatrixAxis { kBatchAxis = 40, kMatrixRowAxis, kMatrixColumnAxis, kMatrixDepthAxis };
enum Role { kBatch, kRow, kColumn };

constexpr int64_t kFewestTiledRows = 4;
constexpr int64_t kFewestTiledColumns = 8;
constexpr int64_t kLeastTiledDepth = 8;
constexpr int64_t kMostEnumerated = 16;  // Phases, or taps along one dimension.
constexpr int64_t kLargeImage = 1024;

class MatrixReader {
 public:
  MatrixReader(const Shape& shape, const Shape& reduced, Expr left, Expr right)
      : shape_(shape),
        reduced_(reduced),
        steps_(axes_over(reduced, static_cast<int>(shape.size()))),
        element_(axes_over(shape)),
        parts_(element_),
        left_(left),
        right_(right) {}

  std::optional<MatrixForm> read(Expr mask, bool is_for_triton) {
    right_ = select(mask, right_, 0);
    for (size_t dimension = 0; dimension < shape_.size(); ++dimension) split_by_phase(dimension);
    assign_roles(is_for_triton);
    MatrixForm form{element_count(extents_[kBatch]), element_count(extents_[kRow]),
                    element_count(extents_[kColumn]), element_count(reduced_)};
    if (form.rows->range.high < kFewestTiledRows || form.columns->range.high < kFewestTiledColumns)
      return std::nullopt;

    const Index outer = unflatten(form.batch(), extents_[kBatch]);
    const Index in_rows = unflatten(form.m(), extents_[kRow]);
    Index index = unflatten(form.n(), extents_[kColumn]);
    form.left_batches = 1;
    for (size_t part = 0; part < parts_.size(); ++part) {
      index[part] = index[part] + outer[part] * extents_[kRow][part] + in_rows[part];
      if (form.left_batches != 1 || left_.depends_on(parts_[part]))
        form.left_batches = form.left_batches * extents_[kBatch][part];
    }
    form.reorders_left = parts_.size() > shape_.size() || (is_for_triton && reduced_.size() > 1);
    form.own_depth = form.depth;
    Rewriter in_matrix;
    in_matrix.replace(parts_, index);
    in_matrix.replace(steps_,
                      form.reorders_left ? in_matrix(taps_first(form)) : unflatten(form.k(), reduced_));
    form.own_depth = in_matrix(form.own_depth);
    form.left = in_matrix(left_);
    form.right = in_matrix(right_);
    if (form.left.depends_on(form.n()) || form.right.depends_on(form.m())) return std::nullopt;

    form.exists = boolean(true);
    Index element = in_matrix(element_);
    for (size_t dimension = 0; dimension < shape_.size(); ++dimension) {
      if (element_[dimension] == parts_[dimension]) continue;
      form.exists = form.exists & in_range(element[dimension], shape_[dimension]);
      element[dimension] = clamp(element[dimension], 0, shape_[dimension] - 1);
    }
    form.position = flatten(element, shape_);
    return form;
  }

 private:
  // If the left factor varies with (place + shift) % phases alone, that remainder becomes a part of its own.
  void split_by_phase(size_t dimension) {
    const Expr place = parts_[dimension];
    const auto number = static_cast<int>(steps_.size() + parts_.size() + shape_.size());
    for (const Expr remainder : find_all(Op::kMod, {&left_, 1})) {
      if (remainder->dtype != DType::kIndex || !remainder.depends_on(place) || number >= kBatchAxis) continue;
      const std::optional<int64_t> shift = (remainder[0] - place).as_integer();
      const int64_t phases = remainder[1].as_integer().value_or(INT64_MAX);
      if (!shift || phases > kMostEnumerated) continue;
      const Expr run = axis(static_cast<int>(steps_.size() + shape_.size() + dimension),
                            ceil_div(shape_[dimension] + *shift, phases));
      const Expr phase = axis(number, phases);
      const Expr whole = run * phases + phase - *shift;
      if (substitute(left_, place, whole).depends_on(run)) continue;
      left_ = substitute(left_, place, whole);
      right_ = substitute(right_, place, whole);
      element_[dimension] = whole;
      parts_[dimension] = run;
      parts_.push_back(phase);
      return;
    }
  }

  void assign_roles(bool joins_small_images) {
    extents_.fill(Shape(parts_.size(), 1));
    bool is_trailing = true;
    for (size_t part = parts_.size(); part-- > 0;) {
      if (parts_[part] == 0) continue;
      const Expr extent = parts_[part][0];
      const bool is_phase = part >= shape_.size();
      is_trailing &= is_phase || !left_.depends_on(parts_[part]);
      const int64_t columns = max_elements(extents_[kColumn]);
      const bool joins = joins_small_images && columns > 1 && columns < kLargeImage && columns % 64 != 0 &&
                         !left_.depends_on(parts_[part]);
      const bool is_column = !is_phase && (is_trailing || joins);
      const Expr run = is_column ? extent : constant_run(right_, parts_[part]);
      extents_[is_column ? kColumn : kRow][part] = run;
      if (run != extent) extents_[kBatch][part] = extent / run;
    }
  }

  // The first phases may have one tap more along a step than the rest. Gives the test for being among those.
  Expr has_every_tap(Expr step) const {
    if (step == 0 || step[0].as_integer().value_or(INT64_MAX) > kMostEnumerated) return boolean(true);
    for (size_t part = shape_.size(); part < parts_.size(); ++part) {
      int64_t phases = parts_[part]->range.high + 1;
      while (phases > 0 &&
             substitute(right_, {parts_[part], step}, {phases - 1, step->range.high}).is_constant(0))
        --phases;
      if (phases <= parts_[part]->range.high) return less(parts_[part], phases);
    }
    return boolean(true);
  }

  // The steps with the channel running fastest, so that a tile of the depth lies within one tap.
  Index taps_first(MatrixForm& form) const {
    Index steps(steps_.size());
    steps[0] = form.k() % reduced_[0];
    Expr tap = form.k() / reduced_[0];
    form.own_depth = reduced_[0];
    for (size_t each = steps.size(); each-- > 1;) {
      const Expr is_full = has_every_tap(steps_[each]);
      const Expr most = reduced_[each], fewer = maximum(most - 1, 1);
      steps[each] = select(is_full, tap % most, tap % fewer);
      tap = select(is_full, tap / most, tap / fewer);
      form.own_depth = form.own_depth * select(is_full, most, fewer);
    }
    return steps;
  }

  const Shape& shape_;
  const Shape& reduced_;
  const Index steps_;
  Index element_;  // The result's subscripts, over the parts.
  Index parts_;    // An axis for each dimension, and then one for each that has phases.
  Expr left_;
  Expr right_;
  std::array<Shape, 3> extents_;  // Of each part, in each role.
};

// Tests of single subscripts mostly vary along one side of a tile, where a test of the offset would not.
Expr with_subscripts_checked(const Graph& graph, Expr factor) {
  return Rewriter([&](Expr expr, const Index& index) {
    if (!expr.is(Op::kLoad)) return Expr();
    Expr inside = boolean(true);
    for (size_t each = 0; each < index.size(); ++each)
      inside = inside & in_range(index[each], graph.values[expr->payload].shape[each]);
    return select(inside, rebuild(expr, index), 0);
  })(factor);
}

bool prepare_for_triton(MatrixForm& form, const Graph& graph, const Node& node, bool may_split) {
  TiledForm on_tensor_cores{.left = form.left, .right = form.right};
  if (choose_arithmetic(on_tensor_cores, node, may_split)) {
    form.arithmetic = on_tensor_cores.arithmetic;
    form.operand_type = form.arithmetic == Arithmetic::kNarrow ? on_tensor_cores.operand_type : DType::kF32;
  }
  form.left = with_subscripts_checked(graph, form.left);
  form.right = with_subscripts_checked(graph, form.right);
  return form.arithmetic || form.left->dtype == DType::kF32;
}

}  // namespace

Expr MatrixForm::batch() const { return axis(kBatchAxis, batches); }
Expr MatrixForm::m() const { return axis(kMatrixRowAxis, rows); }
Expr MatrixForm::n() const { return axis(kMatrixColumnAxis, columns); }
Expr MatrixForm::k() const { return axis(kMatrixDepthAxis, depth); }

std::string MatrixForm::describe() const {
  return arithmetic == Arithmetic::kTf32    ? "TF32"
         : arithmetic == Arithmetic::kSplit ? "split TF32"
                                            : std::string(name_of(arithmetic ? operand_type : left->dtype));
}

Expr MatrixForm::rounded(Expr factor) const {
  return arithmetic ? TiledForm{.arithmetic = *arithmetic, .operand_type = operand_type}.rounded(factor)
                    : factor;
}

std::optional<MatrixForm> find_matrix_form(const Graph& graph, const Node& node, bool is_for_triton,
                                           bool may_split) {
  if (node.kind != NodeKind::kReduce || node.monoid.name != "sum" || size_of(node.body[0]->dtype) < 4 ||
      max_elements(node.reduced) < kLeastTiledDepth)
    return std::nullopt;
  const auto [mask, product] = split_mask(node.body[0]);
  if (!product.is(Op::kMul)) return std::nullopt;
  for (const size_t left : {0, 1}) {
    std::optional<MatrixForm> form =
        MatrixReader(graph.shape_of(node), node.reduced, product[left], product[1 - left])
            .read(mask, is_for_triton);
    if (form && (!is_for_triton || prepare_for_triton(*form, graph, node, may_split))) return form;
  }
  return std::nullopt;
}

}  // namespace fusewright
