#pragma once

// Indices are kept as polynomials over atoms (axes, symbols, quotients, remainders and anything opaque), with
// divisions reduced as far as the atoms' ranges allow. With i in [0, 4) and j in [0, 6):
//
//   (6 * i + j) / 6              is  i
//   (6 * i + j) % 12             is  6 * (i % 2) + j
//   6 * (x / 6) + x % 6          is  x
//
// So a reshape and its inverse cancel, and two spellings of one address usually become the same expression.
// These functions serve ir/arithmetic.h; only the term-by-term view is meant for other code.

#include <optional>

#include "ir/expr.h"

namespace fusewright {

struct Term {
  Expr monomial;  // An atom, or a product of atoms.
  int64_t coefficient;
};

struct Polynomial {
  std::vector<Term> terms;
  int64_t constant = 0;

  explicit Polynomial(Expr index);
  Polynomial() = default;

  void add(Expr index, int64_t times = 1);
  Expr to_expr() const;
};

Expr multiply_indices(Expr a, Expr b);
// The divisor must be positive wherever the result is used.
Expr floor_divide_index(Expr dividend, Expr divisor);
Expr index_modulo(Expr dividend, Expr divisor);
Expr index_is_negative(Expr index);

// The quotient, if every term divides.
std::optional<Expr> divide_exactly(Expr dividend, Expr divisor);

// Uses an axis's extent even where that is symbolic, which intervals cannot.
bool provably_less(Expr a, Expr b);

}  // namespace fusewright
