#include "passes/matrix_form.h"

#include <algorithm>
#include <array>

#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/products.h"

namespace fusewright {
namespace {

enum MatrixAxis { kBatchAxis = 40, kMatrixRowAxis, kMatrixColumnAxis };
enum Role { kBatch, kRow, kColumn };

constexpr int64_t kFewestTiledRows = 4;
constexpr int64_t kFewestTiledColumns = 8;
constexpr int64_t kLeastTiledDepth = 8;

}  // namespace

Expr MatrixForm::batch() const { return axis(kBatchAxis, batches); }
Expr MatrixForm::m() const { return axis(kMatrixRowAxis, rows); }
Expr MatrixForm::n() const { return axis(kMatrixColumnAxis, columns); }

std::optional<MatrixForm> find_matrix_form(const Graph& graph, const Node& node) {
  if (node.kind != NodeKind::kReduce || node.monoid.name != "sum" || !node.body[0].is(Op::kMul) ||
      size_of(node.body[0]->dtype) < 4 || max_elements(node.reduced) < kLeastTiledDepth)
    return std::nullopt;
  const Shape& shape = graph.shape_of(node);
  const Index axes = axes_over(shape);
  const auto last = std::find_if(axes.rbegin(), axes.rend(), [](Expr each) { return each != 0; });
  if (last == axes.rend()) return std::nullopt;
  const bool is_swapped = node.body[0][0].depends_on(*last);
  const Expr left = node.body[0][is_swapped ? 1 : 0];
  const Expr right = node.body[0][is_swapped ? 0 : 1];

  std::array<Shape, 3> extents;
  extents.fill(Shape(shape.size(), 1));
  bool is_trailing = true;
  for (size_t dimension = shape.size(); dimension-- > 0;) {
    is_trailing &= !left.depends_on(axes[dimension]);
    const Expr run = is_trailing ? shape[dimension] : constant_run(right, axes[dimension]);
    extents[is_trailing ? kColumn : kRow][dimension] = run;
    if (run != shape[dimension]) extents[kBatch][dimension] = shape[dimension] / run;
  }
  MatrixForm form{element_count(extents[kBatch]), element_count(extents[kRow]),
                  element_count(extents[kColumn])};
  if (form.rows->range.high < kFewestTiledRows || form.columns->range.high < kFewestTiledColumns)
    return std::nullopt;

  const Index outer = unflatten(form.batch(), extents[kBatch]);
  const Index in_rows = unflatten(form.m(), extents[kRow]);
  Index index = unflatten(form.n(), extents[kColumn]);
  for (size_t dimension = 0; dimension < shape.size(); ++dimension)
    index[dimension] = index[dimension] + outer[dimension] * extents[kRow][dimension] + in_rows[dimension];
  form.position = flatten(index, shape);
  return form;
}

}  // namespace fusewright
