#include "ir/polynomial.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/arithmetic.h"
#include "ir/interval.h"

namespace fusewright {
namespace {

constexpr DType kIndex = DType::kIndex;

bool hash_before(Expr a, Expr b) { return a->hash < b->hash; }

std::vector<Expr> atoms_of(Expr monomial) {
  if (!monomial.is(Op::kMul)) return {monomial};
  std::vector<Expr> atoms = atoms_of(monomial[0]);
  atoms.push_back(monomial[1]);
  return atoms;
}

Expr monomial_of(std::vector<Expr> atoms) {
  if (atoms.empty()) return 1;
  std::ranges::sort(atoms, hash_before);
  Expr product = atoms[0];
  for (size_t atom = 1; atom < atoms.size(); ++atom)
    product = Expr::intern({Op::kMul, kIndex, {product, atoms[atom]}});
  return product;
}

Expr interned_sum(Polynomial sum) {
  if (sum.terms.empty()) return sum.constant;
  if (sum.terms.size() == 1 && sum.constant == 0 && sum.terms[0].coefficient == 1)
    return sum.terms[0].monomial;
  std::ranges::sort(sum.terms, hash_before, &Term::monomial);
  ExprNode node{.op = Op::kSum, .dtype = kIndex, .payload = sum.constant};
  for (const Term& term : sum.terms) {
    node.operands.push_back(term.monomial);
    node.coefficients.push_back(term.coefficient);
  }
  return Expr::intern(std::move(node));
}

Expr expr_of(const Term& term) {
  Polynomial single;
  single.add(term.monomial, term.coefficient);
  return interned_sum(single);
}

std::optional<Term> divide_term(const Term& term, Expr divisor) {
  const Polynomial by(divisor);
  const bool is_constant = by.terms.empty();
  if (!is_constant && (by.terms.size() > 1 || by.constant != 0)) return std::nullopt;
  const int64_t factor = is_constant ? by.constant : by.terms[0].coefficient;
  if (factor == 0 || term.coefficient % factor != 0) return std::nullopt;
  if (is_constant) return Term{term.monomial, term.coefficient / factor};
  std::vector<Expr> atoms = atoms_of(term.monomial);
  for (const Expr atom : atoms_of(by.terms[0].monomial)) {
    const auto found = std::ranges::find(atoms, atom);
    if (found == atoms.end()) return std::nullopt;
    atoms.erase(found);
  }
  return Term{monomial_of(atoms), term.coefficient / factor};
}

// dividend = divisor * quotient + rest, moving to the quotient whatever plainly divides.
struct Division {
  Expr quotient;
  Expr rest;
};

Division split_by(Expr dividend, Expr divisor) {
  if (dividend == divisor) return {1, 0};
  const Polynomial whole(dividend);
  Polynomial quotient;
  Polynomial rest;
  for (const Term& term : whole.terms) {
    const std::optional<Term> divided = divide_term(term, divisor);
    (divided ? quotient : rest).add(divided.value_or(term).monomial, divided.value_or(term).coefficient);
  }
  const int64_t by = divisor.as_integer().value_or(0);
  const int64_t carried = by > 0 ? floor_divide(whole.constant, by) : 0;
  quotient.constant += carried;
  rest.constant += whole.constant - carried * by;
  return {quotient.to_expr(), rest.to_expr()};
}

// index = base * high + low with low in [0, base), for the largest base above 1 that divides `multiple`.
struct Digits {
  int64_t base;
  Expr high;
  Expr low;
};

std::optional<Digits> split_low_digit(Expr index, int64_t multiple) {
  Polynomial whole(index);
  std::ranges::sort(whole.terms, std::greater(), [](const Term& term) { return std::abs(term.coefficient); });
  int64_t base = multiple;
  for (const Term& term : whole.terms) {
    base = std::gcd(base, term.coefficient);
    if (base <= 1) break;
    const auto [high, low] = split_by(index, base);
    const int64_t carry = floor_divide(low->range.low, base);
    if (carry == floor_divide(low->range.high, base)) return Digits{base, high + carry, low - carry * base};
  }
  return std::nullopt;
}

// Replaces `old_part` with `new_part` if the sum holds each of its terms.
bool replace_part(Polynomial& sum, Expr old_part, const std::function<Expr()>& new_part) {
  const Polynomial part(old_part);
  const auto present = [&](const Term& wanted) {
    return std::ranges::any_of(sum.terms, [&](const Term& term) {
      return term.monomial == wanted.monomial && term.coefficient == wanted.coefficient;
    });
  };
  if (part.terms.size() < 2 || !std::ranges::all_of(part.terms, present)) return false;
  sum.add(old_part, -1);
  sum.add(new_part());
  return true;
}

// Joins x % d to the digit above it, which is x / d or (x / d) % e.
bool join_digits(Polynomial& sum) {
  for (const Term term : sum.terms) {
    for (const Expr low : atoms_of(term.monomial)) {
      if (!low.is(Op::kMod)) continue;
      const Expr weight = expr_of(*divide_term(term, low));
      const Expr above = floor_divide_index(low[0], low[1]);
      const auto joined_with = [&](Expr high) {
        Polynomial both(expr_of(term));
        both.add(weight * low[1] * high);
        return interned_sum(both);
      };
      if (replace_part(sum, joined_with(above), [&] { return weight * low[0]; })) return true;
      for (const Term other : sum.terms) {
        for (const Expr high : atoms_of(other.monomial)) {
          if (high == low || !high.is(Op::kMod) || index_modulo(above, high[1]) != high) continue;
          const auto both = [&] { return weight * index_modulo(low[0], low[1] * high[1]); };
          if (replace_part(sum, joined_with(high), both)) return true;
        }
      }
    }
  }
  return false;
}

// An expression in symbols alone that is never below `index`.
Expr symbolic_maximum(Expr index) {
  const Polynomial whole(index);
  Expr maximum = whole.constant;
  for (const Term& term : whole.terms) {
    Expr largest = term.coefficient;
    for (const Expr atom : atoms_of(term.monomial)) {
      if (atom->range.low < 0) return index;
      if (atom->axes == 0) {
        largest = largest * atom;
      } else if (term.coefficient < 0) {
        largest = largest * atom->range.low;
      } else if (atom.is(Op::kAxis) || atom.is(Op::kMod)) {
        largest = largest * (atom->operands.back() - 1);
      } else {
        const auto count =
            atom.is(Op::kFloorDiv) ? divide_exactly(symbolic_maximum(atom[0]) + 1, atom[1]) : std::nullopt;
        largest = largest * (count ? *count - 1 : Expr(atom->range.high));
      }
    }
    maximum = maximum + largest;
  }
  return maximum;
}

// The quotient, where it is the same for every value of the dividend.
std::optional<int64_t> constant_quotient(Expr dividend, Expr divisor) {
  if (dividend->range.low >= 0 && provably_less(dividend, divisor)) return 0;
  const int64_t by = divisor.as_integer().value_or(0);
  if (by == 0 || floor_divide(dividend->range.low, by) != floor_divide(dividend->range.high, by))
    return std::nullopt;
  return floor_divide(dividend->range.low, by);
}

}  // namespace

Polynomial::Polynomial(Expr index) { add(index); }

void Polynomial::add(Expr index, int64_t times) {
  if (index->range.low == index->range.high) {
    constant += times * index->range.low;
  } else if (index.is(Op::kSum)) {
    constant += times * index->payload;
    for (size_t term = 0; term < index->operands.size(); ++term)
      add(index[term], times * index->coefficients[term]);
  } else if (const auto same = std::ranges::find(terms, index, &Term::monomial); same != terms.end()) {
    same->coefficient += times;
    if (same->coefficient == 0) terms.erase(same);
  } else if (times != 0) {
    terms.push_back({index, times});
  }
}

Expr Polynomial::to_expr() const {
  Polynomial sum = *this;
  while (sum.terms.size() > 1 && join_digits(sum)) {
  }
  return interned_sum(std::move(sum));
}

Expr multiply_indices(Expr a, Expr b) {
  const Polynomial left(a);
  const Polynomial right(b);
  Polynomial product;
  product.add(a, right.constant);
  for (const Term& y : right.terms) {
    product.add(y.monomial, y.coefficient * left.constant);
    for (const Term& x : left.terms) {
      std::vector<Expr> atoms = atoms_of(x.monomial);
      std::ranges::copy(atoms_of(y.monomial), std::back_inserter(atoms));
      product.add(monomial_of(atoms), x.coefficient * y.coefficient);
    }
  }
  // Scaling brings no two digits together.
  return left.terms.empty() || right.terms.empty() ? interned_sum(product) : product.to_expr();
}

Expr floor_divide_index(Expr dividend, Expr divisor) {
  if (divisor->range.high <= 0) return 0;
  const auto [quotient, rest] = split_by(dividend, divisor);
  if (const auto constant = constant_quotient(rest, divisor)) return quotient + *constant;
  if (const auto digits = split_low_digit(rest, divisor.as_integer().value_or(1))) {
    return quotient + floor_divide_index(digits->high, divisor->payload / digits->base);
  }
  if (rest.is(Op::kFloorDiv)) return quotient + floor_divide_index(rest[0], rest[1] * divisor);
  if (const auto count = rest.is(Op::kMod) ? divide_exactly(rest[1], divisor) : std::nullopt) {
    return quotient + index_modulo(floor_divide_index(rest[0], divisor), *count);
  }
  return quotient + Expr::intern({Op::kFloorDiv, kIndex, {rest, divisor}});
}

Expr index_modulo(Expr dividend, Expr divisor) {
  if (divisor->range.high <= 0) return 0;
  const Expr rest = split_by(dividend, divisor).rest;
  if (const auto constant = constant_quotient(rest, divisor)) return rest - divisor * *constant;
  if (const auto digits = split_low_digit(rest, divisor.as_integer().value_or(1))) {
    return index_modulo(digits->high, divisor->payload / digits->base) * digits->base + digits->low;
  }
  for (const Term& term : Polynomial(rest).terms) {
    const Expr inner = term.monomial;
    if (inner.is(Op::kMod) && divide_exactly(inner[1] * term.coefficient, divisor)) {
      Polynomial unwrapped(rest);
      unwrapped.add(inner, -term.coefficient);
      unwrapped.add(inner[0], term.coefficient);
      return index_modulo(unwrapped.to_expr(), divisor);
    }
  }
  return Expr::intern({Op::kMod, kIndex, {rest, divisor}});
}

Expr index_is_negative(Expr index) {
  if (index->range.low >= 0 || provably_less(-1, index)) return boolean(false);
  if (provably_less(index, 0)) return boolean(true);
  if (const auto digits = split_low_digit(index, 0)) return index_is_negative(digits->high);
  Polynomial varying(index);
  const int64_t constant = std::exchange(varying.constant, 0);
  const Expr left = interned_sum(varying);
  if (std::ranges::all_of(varying.terms, [](const Term& term) { return term.coefficient < 0; })) {
    return logical_not(Expr::intern({Op::kLess, DType::kBool, {-left, constant + 1}}));
  }
  return Expr::intern({Op::kLess, DType::kBool, {left, -constant}});
}

std::optional<Expr> divide_exactly(Expr dividend, Expr divisor) {
  if (divisor->range.high <= 0) return std::nullopt;
  const auto [quotient, rest] = split_by(dividend, divisor);
  return rest.is_constant(0) ? std::optional(quotient) : std::nullopt;
}

bool provably_less(Expr a, Expr b) {
  if (a->range.high < b->range.low) return true;
  if (a->range.low >= b->range.high) return false;
  const Expr difference = a - b;
  return difference->range.high < 0 ||
         (difference->has_symbol && symbolic_maximum(difference)->range.high < 0);
}

}  // namespace fusewright
