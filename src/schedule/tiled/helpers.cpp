#include "schedule/tiled/helpers.h"

#include <algorithm>
#include <cmath>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "schedule/sweeps.h"
#include "schedule/tiled/coordinates.h"

namespace fusewright {
namespace {

// A row's largest element is scaled to between 2^14 and 2^15. Two halves then hold 22 bits of any element
// down to 2^-18 of that, and still 18 bits at 2^-22.
constexpr int kScaledExponent = 14;
constexpr double kWidestSureSpread = 0x1p22;
// Scales within these bounds cannot make a sum overflow or vanish on its way back.
constexpr double kLargestSplit = 0x1p90;
constexpr double kSmallestSplit = 0x1p-66;
constexpr double kLargestSampledScale = 0x1p40;
// This leaves room for elements 64 times as large as any that was sampled.
constexpr int kSampledExponent = 9;
constexpr int kSamples = 1024;

Expr single(double value) { return real(value, DType::kF32); }

Expr exponent_bits(Expr x) { return to_bits(x, DType::kF32, DType::kU32) & integer(0x7f800000, DType::kU32); }

Expr scale_to(int exponent, Expr largest) {
  return from_bits(exponent_bits(largest), DType::kF32) * single(std::ldexp(1, -exponent));
}

Expr scale_from(Expr largest, Expr smallest) {
  const Expr power = scale_to(kScaledExponent, largest);
  const Expr can_split = less(largest, single(kLargestSplit)) & less(single(kSmallestSplit), largest);
  return select(can_split, select(less(smallest * single(kWidestSureSpread), largest), -power, power),
                select(equal(largest, 0), single(0), single(-INFINITY)));
}

}  // namespace

Expr inverse_of_scale(Expr scale) {
  return from_bits(integer(0x7f000000, DType::kU32) - exponent_bits(scale), DType::kF32);
}

int HelperKernels::add_slot(const std::string& name, DType dtype, Expr count) {
  candidate_.slots.push_back({.name = name, .dtype = dtype, .count = count, .is_written = true});
  return static_cast<int>(candidate_.slots.size()) - 1;
}

void HelperKernels::add(const FactorTraits& traits, Sweeps sweeps, std::optional<SweepSchedule> schedule) {
  sweeps.guard_reads(candidate_.slots);
  (traits.is_fixed ? candidate_.prepare : candidate_.run)
      .emplace_back(schedule ? SweepProgram{sweeps, *schedule}
                             : sweep_programs(sweeps, candidate_.slots, target_)[0]);
}

Expr HelperKernels::measure(const FactorTraits& traits, const Index& lines, Expr depth,
                            const std::function<Expr(Expr k)>& factor) {
  const Shape extents = extents_of_axes(lines);
  const Expr all_lines = element_count(extents);
  const int64_t workers = target_.processors * (traits.along_depth ? 8 : 2048);
  const int64_t parts = std::clamp<int64_t>(workers / all_lines->range.high, 1,
                                            ceil_divide(depth->range.high, traits.along_depth ? 16384 : 64));
  const Expr length = parts == 1 ? depth : ceil_div(depth, 32 * parts) * 32;
  const Expr largest = variable(0, DType::kF32);
  const Expr smallest = variable(1, DType::kF32);
  const auto extremes = [&](Expr large, Expr small) {
    return std::vector<Reduction>{{simple_monoid(Op::kMax, DType::kF32), {large}, {largest}},
                                  {simple_monoid(Op::kMin, DType::kF32), {small}, {smallest}}};
  };

  Sweeps sweeps{all_lines * parts, length};
  const Expr k = axis(kTermAxis, length * parts);
  const Expr size = substitute(math("fabs", factor(k)), concatenated(lines, {k}),
                               concatenated(unflatten(sweeps.row() % all_lines, extents),
                                            {sweeps.row() / all_lines * length + sweeps.column()}));
  sweeps.reductions = extremes(size, select(equal(size, 0), single(INFINITY), size));
  if (parts > 1) {
    const int slot = add_slot("extremes", DType::kF32, sweeps.rows * 2);
    sweeps.stores = {{slot, sweeps.row(), largest}, {slot, sweeps.rows + sweeps.row(), smallest}};
    add(traits, sweeps);
    sweeps = {all_lines, parts};
    const Expr place = sweeps.column() * all_lines + sweeps.row();
    sweeps.reductions = extremes(read(slot, DType::kF32, place, boolean(true)),
                                 read(slot, DType::kF32, all_lines * parts + place, boolean(true)));
  }
  const int slot = add_slot("scales", DType::kF32, all_lines);
  sweeps.stores = {{slot, sweeps.row(), scale_from(largest, smallest)}};
  add(traits, sweeps);
  return read(slot, DType::kF32, flatten(lines, extents), boolean(true));
}

Expr HelperKernels::sample(const TiledForm& form, int flag_slot) {
  Sweeps sweeps{1, kSamples};
  const Shape extents = concatenated(form.shape, form.reduced);
  Index scattered;
  int64_t stride = 1'299'709;
  for (const Expr extent : extents) {
    scattered.push_back(sweeps.column() * stride / 61 % maximum(extent, 1));
    stride = stride * 48'271 % 1'999'993;
  }
  const Expr largest = variable(0, DType::kF32);
  sweeps.reductions = {{simple_monoid(Op::kMax, DType::kF32),
                        {math("fabs", substitute(form.left, axes_over(extents), scattered))},
                        {largest}}};
  const Expr power = minimum(maximum(scale_to(kSampledExponent, largest), single(1 / kLargestSampledScale)),
                             single(kLargestSampledScale));
  const int slot = add_slot("scale", DType::kF32, 1);
  sweeps.stores = {{slot, 0, select(equal(largest, 0), single(1), power)},
                   {flag_slot, 0, integer(0, DType::kI32)}};
  add({}, sweeps, SweepSchedule{.along_columns = true, .column_threads = kSamples});
  return read(slot, DType::kF32, 0, boolean(true));
}

}  // namespace fusewright
