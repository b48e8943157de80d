#include "schedule/coded_dots.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "schedule/access_patterns.h"
#include "schedule/dots.h"
#include "schedule/tiles.h"

namespace fusewright {
namespace {

constexpr size_t kMostCodedDotCandidates = 12;
constexpr int kFractionBits = 23;
constexpr int64_t kBitsOfOne = 0x3f800000;

// The weights' columns are the rows of this product, and the depth is padded to whole words.
class CodedDotBuilder {
 public:
  CodedDotBuilder(const Group& group, const DotSchedule& tile, const Target& target)
      : group_(group),
        coded_(*group.contraction),
        tile_(tile),
        target_(target),
        chunks_(ceil_divide(coded_.depth, tile.depth * tile.pieces)),
        form_{1, coded_.columns, group.sweeps.rows / coded_.columns, chunks_ * tile.depth * tile.pieces},
        candidate_{name_of(tile), group.slots} {}

  Candidate build() {
    form_.own_depth = form_.depth;
    form_.exists = boolean(true);
    if (size_of(coded_.factor_type) == 2 && coded_.rows > 1) {
      form_.arithmetic = Arithmetic::kNarrow;
      form_.operand_type = coded_.factor_type;
    }
    form_.left = decoded_weight();
    const Expr activation =
        substitute(coded_.activation, {coded_.m(), coded_.k()}, {form_.n(), real_k(form_.k())});
    form_.right = with_guarded_reads({select(less(form_.k(), coded_.depth), activation, 0)}, group_.slots)[0];
    Sweeps results{.stores = group_.sweeps.stores};
    results.rewrite(Rewriter().replace(
        group_.sweeps.row(), substitute(coded_.position, {coded_.m(), coded_.n()}, {form_.n(), form_.m()})));
    candidate_.run = {DotProgram{form_, tile_, group_.sweeps.reductions[0].results[0], results.stores}};
    return candidate_;
  }

 private:
  // Padding repeats the last weight, and meets zeros.
  Expr real_k(Expr k) const { return minimum(k, coded_.depth - 1); }
  Expr at(Expr term, Expr k, Expr n) const {
    return substitute(term, {coded_.k(), coded_.n()}, {real_k(k), n});
  }

  Expr prepared(const std::string& name, DType dtype, const Shape& shape, const Index& wanted,
                const std::function<Expr(const Index&)>& element) {
    const auto slot = static_cast<int>(candidate_.slots.size());
    Sweeps sweeps{.rows = element_count(shape)};
    sweeps.stores = {{slot, sweeps.row(), element(unflatten(sweeps.row(), shape))}};
    candidate_.slots.push_back({.name = name, .dtype = dtype, .count = sweeps.rows, .is_written = true});
    sweeps.guard_reads(candidate_.slots);
    candidate_.prepare.emplace_back(tile_programs(sweeps, candidate_.slots, target_)[0]);
    return read(slot, dtype, flatten(wanted, shape), boolean(true));
  }

  Expr for_each_group(const std::string& name, Expr term) {
    if (term.is(Op::kConstant)) return term;
    const int64_t group = coded_.group < coded_.depth ? coded_.group : form_.depth->range.high;
    return prepared(name, DType::kF32, {ceil_div(form_.depth, group), form_.rows},
                    {form_.k() / group, form_.m()},
                    [&](const Index& place) { return at(term, place[0] * group, place[1]); });
  }

  Expr packed_code() {
    const Index digits = unflatten(form_.k(), {chunks_, tile_.pieces, tile_.depth});
    const Expr word = prepared(
        "codes", DType::kU32, {chunks_, form_.rows, tile_.depth}, {digits[0], form_.m(), digits[2]},
        [&](const Index& place) {
          Expr codes = integer(0, DType::kU32);
          for (int piece = 0; piece < tile_.pieces; ++piece) {
            const Expr code =
                at(coded_.code, (place[0] * tile_.pieces + piece) * tile_.depth + place[2], place[1]);
            codes = binary(Op::kShiftLeft, cast(code, DType::kU32) & mask(), piece * coded_.bits) | codes;
          }
          return codes;
        });
    return binary(Op::kShiftRight, word, cast(digits[1] * coded_.bits, DType::kU32)) & mask();
  }

  int mask() const { return (1 << coded_.bits) - 1; }

  Expr decoded_weight() {
    const Expr code = packed_code();
    const Expr scale = for_each_group("scales", coded_.scale);
    Expr value = cast(code, DType::kF32);
    Expr offset = coded_.offset;
    if (coded_.coding == Coding::kTable) {
      value =
          prepared("table", DType::kF32, {mask() + 1}, {cast(code, DType::kIndex)},
                   [&](const Index& entry) { return substitute(coded_.table, coded_.entry(), entry[0]); });
    } else if (size_of(coded_.factor_type) == 2) {
      // A GPU converts integers slowly. As the top of a fraction, the code is the float 2^bits + code.
      value = from_bits(binary(Op::kShiftLeft, code, kFractionBits - coded_.bits) |
                            (kBitsOfOne + (coded_.bits << kFractionBits)),
                        DType::kF32);
      offset = offset - (1 << coded_.bits);
    }
    const Expr weight = (offset.is_constant(0) ? value : value + for_each_group("offsets", offset)) * scale;
    return coded_.bias.is_constant(0) ? weight : weight + for_each_group("biases", coded_.bias);
  }

  const Group& group_;
  const Contraction& coded_;
  const DotSchedule tile_;
  const Target& target_;
  const int64_t chunks_;
  MatrixForm form_;
  Candidate candidate_;
};

// Few rows want many programs with many bytes on their way, and many rows want each weight decoded seldom.
double coded_dot_cost(const DotSchedule& tile, const Contraction& coded, const Target& target) {
  const int64_t programs = ceil_divide(coded.columns, tile.rows) * ceil_divide(coded.rows, tile.columns);
  const int64_t chunks = ceil_divide(coded.depth, tile.depth * tile.pieces);
  const auto in_turn = static_cast<double>(ceil_divide(programs, target.processors));
  const double work =
      tile.depth * tile.pieces *
      (tile.rows * (0.05 + tile.columns / (tile.rows >= 64 ? 3000.0 : 1500)) + tile.columns / 20.0);
  const double waiting = 1200.0 / std::max(1, tile.stages - 1) + work * 4 / tile.warps;
  const double untried = 0.05 * log_distance(tile.rows, tile.columns == 1 ? 8 : 64);
  return static_cast<double>(chunks) * std::max(in_turn * work, waiting) * (1 + untried);
}

}  // namespace

std::vector<Candidate> coded_dot_candidates(const Group& group, const Target& target) {
  const Contraction& coded = *group.contraction;
  if (coded.coding == Coding::kFloat) return {};
  const int pieces = 32 / coded.bits;
  std::vector<std::pair<double, DotSchedule>> ranked;
  const bool is_by_vector = coded.rows == 1;
  for (const int rows : is_by_vector ? std::array{4, 8, 16, 32} : std::array{16, 32, 64, 128}) {
    for (const int columns : is_by_vector ? std::vector{1} : tile_sides(coded.rows, 16, 128)) {
      for (const int depth :
           tile_sides(ceil_divide(coded.depth, pieces), 16, (is_by_vector ? 1024 : 512) / pieces)) {
        const int warps = is_by_vector ? std::clamp(rows * depth / 256, 1, 8) : rows / 16;
        for (const int stages : is_by_vector ? std::array{1, 3} : std::array{3, 5}) {
          const DotSchedule tile{rows, columns, depth, warps, stages, kRowBlocksInAGroup, false, pieces};
          const int bytes = stages * depth * (4 * rows + pieces * columns * size_of(coded.factor_type));
          if (bytes <= 0.8 * std::max(target.max_shared_bytes, kPortableSharedBytes))
            ranked.emplace_back(coded_dot_cost(tile, coded, target), tile);
        }
      }
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, DotSchedule>::first);
  ranked.resize(std::min(ranked.size(), kMostCodedDotCandidates));
  std::vector<Candidate> candidates;
  candidates.reserve(ranked.size());
  for (const auto& [cost, tile] : ranked) candidates.push_back(CodedDotBuilder(group, tile, target).build());
  return candidates;
}

}  // namespace fusewright
