#include "passes/tiled_form.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/reordering.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "ir/tile_limits.h"
#include "passes/products.h"

namespace fusewright {
namespace {

constexpr int kSlidingAxis = 43;
constexpr int64_t kFurthestShift = 256;
constexpr int64_t kFewestRowsOfTiles = 8;
constexpr int64_t kLeastDepthOfTiles = 8;
constexpr int64_t kDepthOfStep = 16;

// The period with which these treat a dimension's places differently.
int phases_along(Expr place, Expr step, const std::vector<Expr>& exprs) {
  int64_t phases = 1;
  for (const Expr expr : find_all(Op::kMod, exprs)) {
    if (expr.depends_on(place) && (expr->axes & ~(place->axes | step->axes)) == 0)
      phases = std::min(std::lcm(phases, expr[1].as_integer().value_or(1)), kMostPhases + 1);
  }
  return phases <= kMostPhases ? static_cast<int>(phases) : 1;
}

// The left factor at one tap, with a subscript of it that follows the row.
struct FactorAtTap {
  FactorAtTap(Expr left, Expr row) : value(left) {
    for (const Expr loaded : find_all(Op::kLoad, {&value, 1})) {
      const auto found =
          std::ranges::find_if(loaded->operands, [&](Expr each) { return each.depends_on(row); });
      if (found == loaded->operands.end()) continue;
      subscript = *found;
      stride = (substitute(subscript, row, row + 1) - subscript).as_integer().value_or(0);
      return;
    }
  }

  Expr value;
  Expr subscript = 0;
  int64_t stride = 0;
};

// The n for which `later` at a row is `earlier` n rows further on.
std::optional<int> shift_between(const FactorAtTap& earlier, const FactorAtTap& later, Expr row) {
  const int64_t stride = earlier.stride;
  const std::optional<int64_t> distance = (later.subscript - earlier.subscript).as_integer();
  if (stride == 0 || !distance || *distance % stride != 0 || std::abs(*distance / stride) > kFurthestShift)
    return std::nullopt;
  const auto shift = static_cast<int>(*distance / stride);
  const bool holds = shift >= 0 ? substitute(earlier.value, row, row + shift) == later.value
                                : substitute(later.value, row, row - shift) == earlier.value;
  return holds ? std::optional(shift) : std::nullopt;
}

// Nothing if the right factor varies from row to row.
std::optional<SlidingWindow> window_along(const TiledForm& form, size_t dimension, int reduced_dimension) {
  const Index axes = axes_over(concatenated(form.shape, form.reduced));
  const Index own = {axes[dimension], axes[form.shape.size() + reduced_dimension]};
  const int64_t steps = form.reduced[reduced_dimension].as_integer().value_or(INT64_MAX);
  if (steps > kMostTaps) return std::nullopt;
  const Expr mask = form.left.is(Op::kSelect) ? form.left[0] : boolean(true);
  SlidingWindow window{reduced_dimension, phases_along(own[0], own[1], {mask, form.right})};
  const Expr row = axis(kSlidingAxis, 1 << 30);
  std::vector<FactorAtTap> planes;
  for (int phase = 0; phase < window.phases; ++phase) {
    for (int step = 0; step < steps; ++step) {
      const Index at = {row * window.phases + phase, step};
      const FactorAtTap left(substitute(form.left, own, at), row);
      if (left.value.is_constant(0)) continue;
      if (substitute(form.right, own, at).depends_on(row)) return std::nullopt;
      SlidingWindow::Tap tap{phase, step};
      for (; tap.plane < std::ssize(planes); ++tap.plane) {
        const std::optional<int> shift = shift_between(planes[tap.plane], left, row);
        tap.shift = shift.value_or(0);
        if (shift) break;
      }
      if (tap.plane == std::ssize(planes)) planes.push_back(left);
      window.taps.push_back(tap);
    }
  }
  for (int plane = 0; plane < std::ssize(planes); ++plane) {
    const SlidingWindow::Tap first = std::ranges::min(window.taps, {}, [&](const SlidingWindow::Tap& tap) {
      return tap.plane == plane ? tap.shift : INT32_MAX;
    });
    for (SlidingWindow::Tap& tap : window.taps) tap.shift -= tap.plane == plane ? first.shift : 0;
    window.planes.push_back({first.phase, first.step, plane});
  }
  return planes.empty() ? std::nullopt : std::optional(window);
}

// The last, if there are several.
size_t dimension_of_columns(const TiledForm& form) {
  size_t found = 0;
  for (size_t each = 0; each < form.shape.size(); ++each)
    found = form.dimensions[each].columns != 1 ? each : found;
  return found;
}

// Two columns leave most of a tile empty. That still pays where many channels' windows overlap on chip.
bool has_enough_columns(const TiledForm& form) {
  const int64_t columns = form.count(&TiledDimension::columns)->range.high;
  const auto overlaps = [](const TiledDimension& each) { return each.window && each.window->reach() > 0; };
  return columns >= kFewestColumnsOfTiles || (columns == 2 && form.reduced[0]->range.high >= kDepthOfStep &&
                                              std::ranges::any_of(form.dimensions, overlaps));
}

bool assign_roles(TiledForm& form) {
  const Index axes = axes_over(form.shape);
  const auto first_slid = std::ssize(form.shape) - std::ssize(form.reduced) + 1;
  form.dimensions.assign(form.shape.size(), {});
  for (int each = 0; each < std::ssize(form.shape); ++each) {
    TiledDimension& dimension = form.dimensions[each];
    const Expr extent = form.shape[each];
    if (first_slid > 1 && each >= first_slid && extent != 1)
      dimension.window = window_along(form, each, static_cast<int>(each - first_slid + 1));
    if (dimension.window || !form.right.depends_on(axes[each])) {
      dimension.rows = ceil_div(extent, dimension.phases());
    } else {
      dimension.columns = constant_run(form.left, axes[each]);
      dimension.batches = dimension.columns == extent ? Expr(1) : extent / dimension.columns;
    }
    if (extent != 1) form.columns_are_neighbours = dimension.columns != 1;
  }
  const auto last =
      std::find_if(form.shape.rbegin(), form.shape.rend(), [](Expr extent) { return extent != 1; });
  if (last == form.shape.rend()) return false;
  const bool last_is_slid = form.dimensions[form.shape.rend() - last - 1].window.has_value();
  const bool has_windows = form.shape.rend() - last > first_slid && first_slid > 1;
  return (has_windows ? last_is_slid : form.columns_are_neighbours) &&
         form.count(&TiledDimension::rows)->range.high >= kFewestRowsOfTiles && has_enough_columns(form);
}

}  // namespace

bool choose_arithmetic(TiledForm& form, const Node& node, bool may_split) {
  if (form.left->dtype == DType::kI32) {
    form.operand_type = form.left->range.within(Interval::of(DType::kI8)) ? DType::kI8 : DType::kU8;
    return form.left->range.within(Interval::of(form.operand_type)) &&
           form.right->range.within(Interval::of(DType::kI8));
  }
  if (form.left->dtype != DType::kF32) return false;
  for (const DType type : {DType::kF16, DType::kBF16}) {
    form.operand_type = type;
    if (node.factor_type == type) return true;
  }
  for (const DType type : {DType::kF16, DType::kBF16}) {
    form.operand_type = type;
    if (exactly_fits(form.left, type) && exactly_fits(form.right, type)) return true;
  }
  form.arithmetic = node.allows_tf32 ? Arithmetic::kTf32 : Arithmetic::kSplit;
  form.operand_type = node.allows_tf32 ? DType::kF32 : DType::kF16;
  return node.allows_tf32 || may_split;
}

int SlidingWindow::reach() const { return std::ranges::max(taps, {}, &Tap::shift).shift; }

std::vector<SlidingWindow::Tap> SlidingWindow::taps_of(int phase) const {
  std::vector<Tap> own = taps;
  std::erase_if(own, [&](const Tap& tap) { return tap.phase != phase; });
  return own;
}

Expr TiledForm::count(Expr TiledDimension::* role) const {
  Expr product = 1;
  for (const TiledDimension& dimension : dimensions) product = product * (dimension.*role);
  return product;
}

std::vector<Expr*> TiledForm::expressions() {
  return concatenated({&left, &right}, coded ? coded->expressions() : std::vector<Expr*>());
}

std::string TiledForm::describe() const {
  if (coded) return fmt::format("{} from {}-bit codes", name_of(operand_type), coded->bits);
  return arithmetic == Arithmetic::kTf32    ? "TF32"
         : arithmetic == Arithmetic::kSplit ? "split float16"
                                            : std::string(name_of(operand_type));
}

Expr TiledForm::with_columns_last(Expr place) const {
  const size_t columns = dimension_of_columns(*this);
  return flatten(with_last(columns, unflatten(place, shape)), with_last(columns, shape));
}

Expr TiledForm::from_columns_last(Expr place) const {
  const size_t columns = dimension_of_columns(*this);
  return flatten(with_last_at(columns, unflatten(place, with_last(columns, shape))), shape);
}

Expr TiledForm::rounded(Expr factor) const {
  if (arithmetic == Arithmetic::kSplit || !is_float(operand_type)) return factor;
  return as_operand(factor);
}

Expr TiledForm::as_operand(Expr factor) const {
  if (operand_type != DType::kF32) return cast(factor, operand_type);
  const Expr bits = (to_bits(factor, DType::kF32, DType::kU32) + 0x1000) & integer(0xffffe000, DType::kU32);
  return select(is_nan(factor), factor, from_bits(bits, DType::kF32));
}

std::optional<TiledForm> find_tiled_form(const Graph& graph, const Node& node, bool may_split,
                                         bool has_float8) {
  if (node.kind != NodeKind::kReduce || node.monoid.name != "sum" ||
      max_elements(node.reduced) < kLeastDepthOfTiles)
    return std::nullopt;
  Expr product = node.body[0];
  Expr mask = boolean(true);
  if (product.is(Op::kSelect) && !product[0]->reads_memory &&
      (product[1].is_constant(0) || product[2].is_constant(0))) {
    mask = product[2].is_constant(0) ? product[0] : logical_not(product[0]);
    product = product[product[2].is_constant(0) ? 1 : 2];
  }
  if (!product.is(Op::kMul)) return std::nullopt;
  for (const size_t left : {0, 1}) {
    TiledForm form{graph.shape_of(node), node.reduced, select(mask, product[left], 0), product[1 - left]};
    if (!assign_roles(form) || !choose_arithmetic(form, node, may_split)) continue;
    if (has_float8 && node.factor_type && is_float(*node.factor_type) && size_of(*node.factor_type) == 1)
      form.operand_type = *node.factor_type;
    return form;
  }
  return std::nullopt;
}

void use_coded_weights(TiledForm& form, const Graph& graph, const Node& node, const std::vector<bool>& fixed,
                       bool keeps_roundings) {
  const auto fixed_loads = [&](Expr factor, uint64_t axes) {
    return std::ranges::count_if(find_all(Op::kLoad, {&factor, 1}), [&](Expr loaded) {
      return fixed[loaded->payload] && (loaded->axes & axes) != 0;
    });
  };
  const uint64_t result_axes = ~reduced_axes(graph, node);
  const bool swaps = fixed_loads(form.right, result_axes) > 0;
  const Expr weight = swaps ? form.right : form.left;
  const auto is_fixed = [&](Expr loaded) { return fixed[loaded->payload]; };
  if (node.factor_type != form.operand_type || size_of(form.operand_type) != 2 || form.reduced.size() != 1 ||
      form.count(&TiledDimension::batches) != 1 ||
      fixed_loads(swaps ? form.left : form.right, result_axes) > 0 ||
      !std::ranges::all_of(find_all(Op::kLoad, {&weight, 1}), is_fixed))
    return;
  const std::optional<Contraction> found = find_contraction(graph, node, fixed, keeps_roundings, INT64_MAX);
  if (!found || found->coding == Coding::kFloat ||
      (found->group % kDepthOfStep != 0 && found->group < found->depth) ||
      form.count(swaps ? &TiledDimension::columns : &TiledDimension::rows) != found->columns)
    return;
  form.coded = found;
  if (!swaps) return;
  std::swap(form.left, form.right);
  for (TiledDimension& dimension : form.dimensions) std::swap(dimension.rows, dimension.columns);
  form.columns_are_neighbours = false;
}

}  // namespace fusewright
