#include "import/ops/sampling.h"

#include "import/ops/movement.h"
#include "import/ops/scalars.h"

namespace fusewright {
namespace {

Expr mirrored_into(Expr x, Expr low, Expr high) {
  const Expr span = high - low;
  const Expr phase = binary(Op::kRem, absolute(x - low), 2 * span);
  return select(less(0, span), low + minimum(phase, 2 * span - phase), low);
}

}  // namespace

Expr nearest_inside(Expr position, Expr extent) {
  return subscript_from(cast(clamp(position, 0, promote(extent - 1, position->dtype)), DType::kI32), extent);
}

Expr interpolation_weight(Expr distance, std::optional<double> cubic) {
  const Expr x = absolute(distance);
  if (!cubic) return maximum(1 - x, 0);
  const Expr a = real(*cubic, x->dtype);
  return select(less_equal(x, 1), ((a + 2) * x - (a + 3)) * x * x + 1,
                select(less(x, 2), a * (((x - 5) * x + 8) * x - 4), 0));
}

ValueId grid_sampled(Builder& builder, ValueId source, ValueId grid, const GridSampling& sampling) {
  const Shape shape = builder.shape(source);
  const Shape points = builder.shape(grid);
  const DType dtype = builder.dtype(source);
  const int spatial = builder.rank(source) - 2;
  const int radius = sampling.reach;
  const auto cubic = sampling.reach == GridSampling::kCubic ? std::optional(-0.75) : std::nullopt;
  const auto number = [&](double value) { return real(value, dtype); };

  const std::function<Expr(const Index&, const Index&)> sampled = [&](const Index& index,
                                                                      const Index& known) {
    const int axis = static_cast<int>(known.size()) - 2;
    if (axis == spatial) return builder.at(source, known);
    const Expr extent = promote(shape[axis + 2], dtype);
    const Expr low = number(sampling.aligns_corners ? 0 : -0.5);
    const Expr high = extent - 1 - low;
    const Expr given = builder.at(
        grid,
        concatenated(concatenated({index[0]}, Index(index.begin() + 2, index.end())), {spatial - 1 - axis}));
    const auto brought_inside = [&](Expr x) {
      return sampling.outside == GridSampling::kZeros
                 ? x
                 : clamp(sampling.outside == GridSampling::kBorder ? x : mirrored_into(x, low, high), 0,
                         extent - 1);
    };
    Expr x = (promote(given, dtype) + 1) * (high - low) / 2 + low;
    if (!cubic) x = brought_inside(x);
    const auto element = [&](Expr place) {
      const Expr inner = sampled(
          index,
          concatenated(known, {nearest_inside(cubic ? brought_inside(place) : place, shape[axis + 2])}));
      return sampling.outside == GridSampling::kZeros ? select(in_range(place, extent), inner, 0) : inner;
    };
    if (radius == 0) return element(math("rint", x));
    Expr sum = number(0);
    for (int tap = 1 - radius; tap <= radius; ++tap) {
      const Expr place = math("floor", x) + tap;
      sum = sum + interpolation_weight(place - x, cubic) * element(place);
    }
    return sum;
  };
  return builder.map(concatenated({shape[0], shape[1]}, Shape(points.begin() + 1, points.end() - 1)), dtype,
                     [&](const Index& index) { return sampled(index, {index[0], index[1]}); });
}

}  // namespace fusewright
