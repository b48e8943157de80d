#include "schedule/skinny_weights.h"

#include <algorithm>
#include <numeric>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/rewrite.h"
#include "schedule/packing.h"
#include "schedule/sweeps.h"

namespace fusewright {
namespace {

using enum Packing::Dimension;

constexpr int64_t kChunkDepth = 128;
constexpr int kPaddedDepthAxis = 50;

int64_t rounded_up(int64_t count, int64_t unit) { return ceil_divide(count, unit) * unit; }

// Each lane's 16-byte load holds its own fragments of mma.m16n8k16's first operand, in the order that
// emit/cuda/device/skinny.cuh decodes them. The k of a step is permuted so that a lane's activations are
// neighbours.
Packing tensor_core_packing(const SkinnyProgram& program, int64_t tiles) {
  const bool pairs_steps = program.period > 16;
  const Packing::Digit tile{kN, 16, tiles};
  const Packing::Digit chunk{kK, kChunkDepth, program.padded_depth / kChunkDepth};
  const Packing::Digit half{kK, 64, 2};
  const Packing::Digit quarter{kK, 32, 2};
  const Packing::Digit step{kK, pairs_steps ? 4 : 16, 2};
  const Packing::Digit quad{kN, 1, 8};
  const Packing::Digit lane{kK, pairs_steps ? 8 : 4, 4};
  const Packing::Digit pair{kK, 2, 2};
  const Packing::Digit lower{kN, 8, 2};
  const Packing::Digit odd{kK, 1, 2};
  const bool looks_up = program.contraction.coding == Coding::kTable;
  switch (program.contraction.bits) {
    case 4:
      if (looks_up) return {{tile, chunk, half, quad, lane, quarter, step, pair, lower, odd}};
      return {{tile, chunk, half, quad, lane, quarter, step, odd, pair, lower}};
    case 8:
      return {{tile, chunk, half, quarter, quad, lane, step, pair, odd, lower}};
    default:
      return {{tile, chunk, half, quarter, step, quad, lane, pair, lower, odd}};
  }
}

// A word holds neighbouring k of one column, and a vector of words neighbouring columns.
Packing vector_packing(const SkinnyProgram& program, int64_t tiles) {
  const int per_word = 32 / program.contraction.bits;
  return {{{kN, program.tile_columns, tiles},
           {kK, per_word, program.padded_depth / per_word},
           {kN, 1, program.tile_columns},
           {kK, 1, per_word}}};
}

// The part of a scale, offset or bias that is worth storing: what lies under its constant arithmetic.
Expr stored_part(Expr term) {
  const bool has_constant = term.is(Op::kAdd) || term.is(Op::kSub) || term.is(Op::kMul) || term.is(Op::kDiv);
  if (term.is(Op::kNegate) || (has_constant && term[1].is(Op::kConstant))) return stored_part(term[0]);
  return has_constant && term[0].is(Op::kConstant) ? stored_part(term[1]) : term;
}

DType narrowest_exact_type(const std::vector<Expr>& values) {
  for (const DType dtype : {DType::kBF16, DType::kF16}) {
    if (std::ranges::all_of(values, [&](Expr value) { return exactly_fits(value, dtype); })) return dtype;
  }
  return DType::kF32;
}

class Packer {
 public:
  Packer(const Group& group, const Target& target)
      : group_(group), target_(target), found_(*group.contraction) {
    program_.contraction = found_;
    preparation_.slots = group.slots;
  }

  std::optional<PackedContraction> run() {
    choose_operand_type();
    const bool table_is_rounded =
        found_.coding == Coding::kTable && !exactly_fits(found_.table, program_.operand_type);
    if (target_.is_gpu && found_.factor_type == DType::kF32 && table_is_rounded) return std::nullopt;
    choose_padding();
    const Expr decoded = pack_codes();
    const std::vector<Expr> terms = pack_terms();
    const auto at_terms = [&](Expr expr) {
      return Rewriter([&](Expr part, const auto&) {
        return part.is(Op::kVariable) ? terms[part->payload] : Expr();
      })(expr);
    };
    program_.weight =
        select(is_real(program_.padded_k),
               (decoded + at_terms(program_.offset)) * at_terms(program_.scale) + at_terms(program_.bias), 0);
    program_.activation = select(is_real(program_.padded_k),
                                 substitute(found_.activation, found_.k(), unpadded(program_.padded_k)), 0);
    program_.activation = with_guarded_reads({program_.activation}, group_.slots)[0];

    Sweeps results = group_.sweeps;
    results.rewrite(Rewriter().replace(results.row(), found_.position));
    program_.total = results.reductions[0].results[0];
    program_.stores = results.stores;
    return PackedContraction{std::move(preparation_), std::move(program_)};
  }

 private:
  void choose_operand_type() {
    const bool is_precise = found_.factor_type == DType::kF32;
    const DType exact = is_precise ? narrowest_exact_type({found_.activation}) : found_.factor_type;
    program_.operand_type = !target_.is_gpu ? DType::kF32 : exact == DType::kF32 ? DType::kBF16 : exact;
    program_.pieces = target_.is_gpu && exact == DType::kF32 ? 3 : 1;
    program_.centres_codes =
        found_.coding == Coding::kLinear && (is_precise || found_.bits == 8 || !target_.is_gpu);
  }

  void choose_padding() {
    const bool is_long = found_.group > 2 * kChunkDepth || (target_.is_gpu && found_.group == found_.depth);
    program_.tile_columns = target_.is_gpu ? 16 : 32;
    program_.padded_group = rounded_up(found_.group, is_long ? kChunkDepth : target_.is_gpu ? 16 : 8);
    program_.period =
        target_.is_gpu || is_long ? std::gcd(program_.padded_group, kChunkDepth) : program_.padded_group;
    const int64_t whole_groups = (found_.depth - 1) / found_.group;
    const int64_t depth = whole_groups * program_.padded_group + found_.depth - whole_groups * found_.group;
    program_.padded_depth = rounded_up(depth, target_.is_gpu ? kChunkDepth : program_.period);
    program_.groups = ceil_divide(program_.padded_depth, program_.padded_group);
    program_.padded_k = axis(kPaddedDepthAxis, program_.padded_depth);
    tiles_ = ceil_divide(found_.columns, program_.tile_columns);
  }

  Expr unpadded(Expr padded_k) const {
    return padded_k / program_.padded_group * found_.group + padded_k % program_.padded_group;
  }

  Expr is_real(Expr padded_k) const {
    return less(padded_k % program_.padded_group, found_.group) & less(unpadded(padded_k), found_.depth);
  }

  // Padding repeats the nearest real element, whose value is as finite as the model's own.
  Expr at(Expr expr, Expr k, Expr n) const {
    return substitute(expr, {found_.k(), found_.n()},
                      {minimum(k, found_.depth - 1), minimum(n, found_.columns - 1)});
  }

  int prepare_slot(const std::string& name, DType dtype, int64_t count,
                   const std::function<Expr(Expr)>& element) {
    preparation_.prepare.emplace_back(fill_new_slot(preparation_, name, dtype, count, target_, element));
    return static_cast<int>(preparation_.slots.size()) - 1;
  }

  // Gives what the skeleton decodes at (padded_k, n), and leaves the offset that goes with it.
  Expr pack_codes() {
    const int bits = found_.bits;
    const int per_word = 32 / bits;
    // Centred codes are stored in two's complement, except where the tensor cores' decoding wants them plain.
    const int flip = program_.centres_codes && (bits == 8 || !target_.is_gpu) ? 1 << (bits - 1) : 0;
    const Packing packing = (target_.is_gpu ? tensor_core_packing : vector_packing)(program_, tiles_);
    program_.codes_slot = prepare_slot("codes", DType::kU32, packing.size() / per_word, [&](Expr offset) {
      Expr word = integer(0, DType::kU32);
      for (int place = 0; place < per_word; ++place) {
        const Index element = packing.element_at(offset * per_word + place);
        const Expr code =
            binary(Op::kXor, cast(at(found_.code, unpadded(element[0]), element[1]), DType::kU32), flip);
        word = binary(Op::kShiftLeft, code & ((1 << bits) - 1), bits * place) | word;
      }
      return word;
    });

    const Expr position = packing.position_of(program_.padded_k, found_.n());
    const Expr word = read(program_.codes_slot, DType::kU32, position / per_word, boolean(true));
    const Expr code = binary(
        Op::kXor,
        binary(Op::kShiftRight, word, cast(position % per_word * bits, DType::kU32)) & ((1 << bits) - 1),
        flip);
    if (found_.coding == Coding::kFloat) return from_bits(cast(code, DType::kU16), found_.factor_type);
    if (found_.coding == Coding::kTable) {
      program_.table_slot = prepare_slot("table", program_.operand_type, 1 << bits, [&](Expr entry) {
        return substitute(found_.table, found_.entry(), entry);
      });
      return read(program_.table_slot, program_.operand_type, cast(code, DType::kIndex), boolean(true));
    }
    decoded_zero_ = program_.centres_codes                  ? -(1 << (bits - 1))
                    : program_.operand_type == DType::kBF16 ? 128
                                                            : 16;
    return promote(code, DType::kF32) + decoded_zero_;
  }

  // Gives the stored terms of the group at (padded_k, n).
  std::vector<Expr> pack_terms() {
    std::vector<Expr> stored;
    const auto over_variables = [&](Expr term) {
      if (term.is(Op::kConstant)) return term;
      const Expr part = stored_part(term);
      if (std::ranges::count(stored, part) == 0) stored.push_back(part);
      return substitute(term, part, variable(std::ranges::find(stored, part) - stored.begin(), DType::kF32));
    };
    program_.scale = over_variables(found_.scale);
    program_.offset = over_variables(found_.offset);
    if (decoded_zero_ != 0) program_.offset = program_.offset - decoded_zero_;
    program_.bias = over_variables(found_.bias);
    if (stored.empty()) return {};
    if (stored.size() == 3)
      stored.push_back(stored[0]);  // A lane loads its terms at once, and so a power of two of them.

    // In this packing k counts terms, group by group.
    const int count = program_.stored_terms = static_cast<int>(stored.size());
    Packing packing{{{kN, program_.tile_columns, tiles_},
                     {kK, count, program_.groups},
                     {kK, 1, count},
                     {kN, 1, program_.tile_columns}}};
    if (target_.is_gpu)
      packing.digits = {packing.digits[0], packing.digits[1], {kN, 1, 8}, {kN, 8, 2}, {kK, 1, count}};
    const DType dtype = narrowest_exact_type(stored);
    program_.terms_slot = prepare_slot("terms", dtype, packing.size(), [&](Expr offset) {
      const Index element = packing.element_at(offset);
      Expr value = undefined(dtype);
      for (int term = 0; term < count; ++term) {
        value = select(equal(element[0] % count, term),
                       at(stored[term], element[0] / count * found_.group, element[1]), value);
      }
      return value;
    });
    for (int term = 0; term < count; ++term) {
      const Expr position =
          packing.position_of(program_.padded_k / program_.padded_group * count + term, found_.n());
      stored[term] = read(program_.terms_slot, dtype, position, boolean(true));
    }
    return stored;
  }

  const Group& group_;
  const Target& target_;
  const Contraction& found_;
  Candidate preparation_;
  SkinnyProgram program_{};
  int64_t tiles_ = 0;
  int decoded_zero_ = 0;  // What the skeleton makes of the linear code 0.
};

}  // namespace

std::optional<PackedContraction> pack_contraction(const Group& group, const Target& target) {
  return Packer(group, target).run();
}

SweepProgram fill_new_slot(Candidate& candidate, const std::string& name, DType dtype, int64_t count,
                           const Target& target, const std::function<Expr(Expr)>& element) {
  Sweeps sweeps{.rows = count};
  sweeps.stores = {{static_cast<int>(candidate.slots.size()), sweeps.row(), element(sweeps.row())}};
  candidate.slots.push_back({.name = name, .dtype = dtype, .count = count, .is_written = true});
  sweeps.guard_reads(candidate.slots);
  return sweep_programs(sweeps, candidate.slots, target)[0];
}

Expr activation_piece(const SkinnyProgram& program, Expr activation, Expr piece) {
  if (program.pieces == 1) return activation;
  const Expr rest = activation - cast(activation, program.operand_type);
  return select(equal(piece, 0), activation,
                select(equal(piece, 1), rest, rest - cast(rest, program.operand_type)));
}

}  // namespace fusewright
