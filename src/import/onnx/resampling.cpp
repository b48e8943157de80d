// Operators that read between a tensor's elements.

#include <algorithm>
#include <cmath>

#include "import/onnx/operator.h"
#include "import/ops/movement.h"
#include "import/ops/sampling.h"
#include "import/ops/scalars.h"

namespace fusewright::onnx {
namespace {

constexpr int64_t kMostTaps = 256;

Expr single(double value) { return real(value, DType::kF32); }
Expr as_single(Expr value) { return promote(value, DType::kF32); }

struct ResizedAxis {
  int axis;
  Expr from;
  Expr to;
  Expr scale;  // A float.
  double crop_start = 0;
  double crop_end = 1;
};

class Resizer {
 public:
  Resizer(Operator& op, bool is_upsample)
      : op_(op),
        mode_(op.choice("mode", "nearest linear cubic")),
        transform_(
            is_upsample
                ? "asymmetric"
                : op.choice("coordinate_transformation_mode",
                            "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
                            "tf_half_pixel_for_nn tf_crop_and_resize")),
        rounding_(is_upsample ? "floor"
                              : op.choice("nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil")),
        cubic_(op.number("cubic_coeff_a", -0.75)),
        outside_(op.number("extrapolation_value", 0)),
        excludes_outside_(op.flag("exclude_outside")),
        smooths_(op.flag("antialias")),
        scales_input_(is_upsample ? 1 : 2) {}

  ValueId run() {
    const std::vector<ResizedAxis> axes = resized_axes();
    ValueId result = op_.input(0);
    for (const ResizedAxis& each : axes) {
      if (each.from == each.to && each.scale.is_constant(1) && !crops()) continue;
      result = op_.builder.map(replaced(op_.builder.shape(result), each.axis, each.to),
                               mode_ == "nearest"           ? op_.dtype()
                               : op_.dtype() == DType::kF64 ? DType::kF64
                                                            : DType::kF32,
                               [&](const Index& index) { return resampled(result, each, index); });
    }
    return op_.builder.map(op_.builder.shape(result), op_.dtype(), [&](const Index& index) {
      Expr element = op_.builder.at(result, index);
      if (is_float(element->dtype) && !is_float(op_.dtype())) {
        element = clamp(math("rint", element), lowest_integer(op_.dtype()), highest_integer(op_.dtype()));
      }
      for (const ResizedAxis& each : crops() ? axes : std::vector<ResizedAxis>()) {
        const Expr place = source_position(each, index[each.axis]);
        element = select(less(place, 0) | less(as_single(each.from - 1), place),
                         real(outside_, element->dtype), element);
      }
      return element;
    });
  }

 private:
  bool crops() const { return transform_ == "tf_crop_and_resize"; }

  std::vector<ResizedAxis> resized_axes() {
    const Integers axes = op_.integers("axes", dimensions_between(0, op_.rank()));
    const bool has_scales = op_.has(scales_input_) && max_elements(op_.shape(scales_input_)) > 0;
    const std::vector<double> scales = has_scales ? op_.reals(scales_input_) : std::vector<double>();
    const Shape sizes = has_scales ? Shape() : op_.sizes(3);
    const std::vector<double> crop = crops() ? op_.reals(1) : std::vector<double>();
    const std::string policy = op_.choice("keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    std::vector<ResizedAxis> found;
    for (size_t each = 0; each < axes.size(); ++each) {
      const int axis = normalised_dimension(axes[each], op_.rank());
      const Expr from = op_.shape().at(axis);
      const Expr to = has_scales ? scaled_extent(from, scales.at(each)) : sizes.at(each);
      found.push_back({axis, from, to,
                       has_scales   ? single(scales[each])
                       : from == to ? single(1)
                                    : as_single(to) / as_single(from)});
      if (crops())
        std::tie(found.back().crop_start, found.back().crop_end) =
            std::pair(crop.at(each), crop.at(axes.size() + each));
    }
    if (has_scales || policy == "stretch" || found.empty()) return found;
    std::vector<double> ratios;
    for (const ResizedAxis& each : found)
      ratios.push_back(static_cast<double>(known_size(each.to)) /
                       static_cast<double>(std::max<int64_t>(known_size(each.from), 1)));
    const double ratio = policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
    for (ResizedAxis& each : found) {
      each.to = static_cast<int64_t>(std::llround(ratio * static_cast<double>(known_size(each.from))));
      each.scale = single(ratio);
    }
    return found;
  }

  static Expr scaled_extent(Expr extent, double scale) {
    require(scale > 0 && scale < 1e6, "a scale is out of range");
    if (const auto fixed = extent.as_integer())
      return static_cast<int64_t>(static_cast<float>(*fixed) * static_cast<float>(scale));
    require(scale * 1024 == std::floor(scale * 1024), "it scales a dynamic size by an inexact fraction");
    return extent * static_cast<int64_t>(scale * 1024) / 1024;
  }

  Expr source_position(const ResizedAxis& each, Expr place) const {
    const Expr x = as_single(place);
    const Expr last = as_single(each.from - 1);
    const Expr steps = as_single(each.to - 1);
    const Expr half = single(0.5);
    if (transform_ == "asymmetric") return x / each.scale;
    if (transform_ == "align_corners") return select(equal(steps, 0), 0, x * last / steps);
    if (transform_ == "tf_half_pixel_for_nn") return (x + half) / each.scale;
    if (crops()) {
      return select(
          equal(steps, 0), single((each.crop_start + each.crop_end) / 2) * last,
          single(each.crop_start) * last + x * single(each.crop_end - each.crop_start) * last / steps);
    }
    const Expr centred = (x + half) / each.scale - half;
    if (transform_ == "pytorch_half_pixel") return select(equal(steps, 0), 0, centred);
    if (transform_ == "half_pixel") return centred;
    return centred + (as_single(each.from) - as_single(each.to) / each.scale) * half;
  }

  Expr nearest(const ResizedAxis& each, Expr place) const {
    const bool repeats = transform_ == "asymmetric"
                             ? rounding_ == "floor"
                             : transform_.ends_with("half_pixel") && rounding_.starts_with("round");
    const double scale = each.scale.is(Op::kConstant) ? each.scale.as_double() : 0;
    if (repeats && scale >= 1 && scale == std::floor(scale)) return place / static_cast<int64_t>(scale);
    const Expr x = source_position(each, place);
    const Expr whole = rounding_ == "round_prefer_floor"  ? math("ceil", x - single(0.5))
                       : rounding_ == "round_prefer_ceil" ? math("floor", x + single(0.5))
                                                          : math(rounding_, x);
    return nearest_inside(whole, each.from);
  }

  Expr resampled(ValueId source, const ResizedAxis& each, const Index& index) const {
    const auto element = [&](Expr place) {
      return op_.builder.at(source, replaced(index, each.axis, place));
    };
    if (mode_ == "nearest") return element(nearest(each, index[each.axis]));
    require(!smooths_ || each.scale.is(Op::kConstant), "it smooths by a dynamic scale");
    const double squeeze = smooths_ ? std::min(each.scale.as_double(), 1.0) : 1;
    const double radius = std::ceil((mode_ == "cubic" ? 2 : 1) / squeeze);
    require(2 * radius <= kMostTaps, "it smooths over too many elements");
    const DType dtype = op_.dtype() == DType::kF64 ? DType::kF64 : DType::kF32;
    const Expr x = source_position(each, index[each.axis]);
    Expr sum = real(0, dtype);
    Expr weights = single(0);
    for (int tap = 1 - static_cast<int>(radius); tap <= radius; ++tap) {
      const Expr place = math("floor", x) + tap;
      Expr weight = interpolation_weight((place - x) * single(squeeze),
                                         mode_ == "cubic" ? std::optional(cubic_) : std::nullopt);
      if (excludes_outside_) weight = select(in_range(place, as_single(each.from)), weight, 0);
      sum = sum + promote(weight, dtype) * promote(element(nearest_inside(place, each.from)), dtype);
      weights = weights + weight;
    }
    return smooths_ || excludes_outside_ ? sum / promote(weights, dtype) : sum;
  }

  Operator& op_;
  std::string mode_, transform_, rounding_;
  double cubic_, outside_;
  bool excludes_outside_, smooths_;
  size_t scales_input_;
};

ValueId grid_sample(Operator& op) {
  const std::string mode = op.choice("mode", "linear nearest cubic bilinear bicubic");
  const std::string padding = op.choice("padding_mode", "zeros border reflection");
  const bool aligns = op.flag("align_corners");
  const Shape space = part_of(op.shape(), 2);
  const int spatial = static_cast<int>(space.size());
  const Shape points = part_of(op.shape(1), 1, op.rank(1) - 1);
  require(spatial <= 3 && std::ssize(points) == spatial && is_float(op.dtype()),
          "it samples floats in up to three dimensions");
  op.require_shape(1, concatenated(concatenated({op.shape()[0]}, points), {spatial}));
  using enum GridSampling::Reach;
  using enum GridSampling::Outside;
  return grid_sampled(op.builder, op.input(0), op.input(1),
                      {mode == "nearest"         ? kNearest
                       : mode.ends_with("cubic") ? kCubic
                                                 : kLinear,
                       padding == "zeros"    ? kZeros
                       : padding == "border" ? kBorder
                                             : kReflection,
                       aligns});
}

ValueId roi_align(Operator& op) {
  const bool is_centred =
      op.text("coordinate_transformation_mode", op.opset < 16 ? "" : "half_pixel") == "half_pixel";
  const int64_t samples = op.integer("sampling_ratio", 0);
  op.choice("mode", "avg");
  require(samples > 0 && samples <= 64 && op.rank() == 4, "it needs images, and a fixed 'sampling_ratio'");
  const Shape shape = {op.shape(2).at(0), op.shape()[1], op.integer("output_height", 1),
                       op.integer("output_width", 1)};
  op.require_shape(1, {shape[0], 4});
  op.check_subscripts(2, [&](const Index&) { return op.shape()[0]; });
  const Expr scale = real(op.number("spatial_scale", 1), op.dtype());
  const Expr half = real(0.5, op.dtype());
  // Each sample has two taps in each dimension.
  const ValueId sums = op.builder.reduce(
      shape, {2 * samples, 2 * samples}, simple_monoid(Op::kAdd, op.dtype()),
      [&](const Index& index, const Index& step) {
        Index source = {subscript_from(op.at(2, {index[0]}), op.shape()[0]), index[1]};
        Expr weight = real(1, op.dtype());
        for (const int axis : {0, 1}) {
          const Expr start = op.at(1, {index[0], 1 - axis}) * scale;
          const Expr span = op.at(1, {index[0], 3 - axis}) * scale - start;
          const Expr share = (promote(index[2 + axis] * samples + step[axis] / 2, op.dtype()) + half) /
                             promote(shape[2 + axis] * samples, op.dtype());
          const Expr x = is_centred ? start - half + share * span : start + share * maximum(span, 1);
          const Expr extent = promote(op.shape()[2 + axis], op.dtype());
          const Expr inside = clamp(x, 0, extent - 1);
          const Expr place = math("floor", inside) + promote(step[axis] % 2, op.dtype());
          weight = select(less(x, -1) | less(extent, x), 0,
                          weight * interpolation_weight(place - inside, std::nullopt));
          source.push_back(nearest_inside(place, op.shape()[2 + axis]));
        }
        return std::vector{weight * op.at(0, source)};
      })[0];
  return op.builder.map(shape, op.dtype(),
                        [&](const Index& index) { return op.builder.at(sums, index) / (samples * samples); });
}

ValueId affine_grid(Operator& op) {
  const bool aligns = op.flag("align_corners");
  const Shape space = part_of(op.sizes(1), 2);
  const int spatial = static_cast<int>(space.size());
  op.require_shape(0, {op.sizes(1)[0], spatial, spatial + 1});
  return op.builder.map(
      concatenated(concatenated({op.shape()[0]}, space), {spatial}), op.dtype(), [&](const Index& index) {
        Expr sum = op.at(0, {index[0], index.back(), spatial});
        for (int axis = 0; axis < spatial; ++axis) {
          const Expr span = promote(aligns ? maximum(space[axis] - 1, 1) : space[axis], op.dtype());
          const Expr x = promote(2 * index[1 + axis] + (aligns ? 0 : 1), op.dtype()) / span - 1;
          sum = sum + x * op.at(0, {index[0], index.back(), spatial - 1 - axis});
        }
        return sum;
      });
}

}  // namespace

void add_resampling(Lowerings& table) {
  define(table, "Resize", [](Operator& op) { return Resizer(op, op.opset < 11).run(); });
  define(table, "Upsample", [](Operator& op) { return Resizer(op, true).run(); });
  define(table, "GridSample", grid_sample);
  define(table, "RoiAlign", roi_align);
  define(table, "AffineGrid", affine_grid);
}

}  // namespace fusewright::onnx
