#pragma once

// Builds expressions, simplifying as it goes. Float simplifications never change a result.
// Both operands of an operation have one type, except that a plain integer adopts the other's.

#include <string_view>

#include "ir/evaluate.h"
#include "ir/expr.h"

namespace fusewright {

// Each takes a storage type, and gives an expression of its compute type.
Expr real(double value, DType dtype);
Expr integer(int64_t value, DType dtype);
Expr constant(Scalar value, DType dtype);
Expr undefined(DType dtype);
Expr variable(int64_t number, DType dtype);
Expr boolean(bool value);

// The constant 0 if the extent is 1.
Expr axis(int number, Expr extent);
Expr symbol(int64_t number, Interval range);
Expr load(int64_t value, DType stored, Index index, Interval range = {});
Expr read(int64_t buffer, DType stored, Expr offset, Expr mask, Interval range = {});

Expr binary(Op op, Expr a, Expr b);
inline Expr operator+(Expr a, Expr b) { return binary(Op::kAdd, a, b); }
inline Expr operator-(Expr a, Expr b) { return binary(Op::kSub, a, b); }
inline Expr operator*(Expr a, Expr b) { return binary(Op::kMul, a, b); }
inline Expr operator&(Expr a, Expr b) { return binary(Op::kAnd, a, b); }
inline Expr operator|(Expr a, Expr b) { return binary(Op::kOr, a, b); }
inline Expr operator%(Expr a, Expr b) { return binary(Op::kMod, a, b); }
// True division for floats, and floor division for the rest.
Expr operator/(Expr a, Expr b);
Expr operator-(Expr a);
inline Expr ceil_div(Expr a, Expr b) { return (a + b - 1) / b; }
inline Expr minimum(Expr a, Expr b) { return binary(Op::kMin, a, b); }
inline Expr maximum(Expr a, Expr b) { return binary(Op::kMax, a, b); }
inline Expr clamp(Expr value, Expr low, Expr high) { return minimum(maximum(value, low), high); }

inline Expr less(Expr a, Expr b) { return binary(Op::kLess, a, b); }
inline Expr less_equal(Expr a, Expr b) { return binary(Op::kLessEqual, a, b); }
inline Expr equal(Expr a, Expr b) { return binary(Op::kEqual, a, b); }
Expr logical_not(Expr a);
inline Expr is_nan(Expr a) { return logical_not(equal(a, a)); }
inline Expr in_range(Expr index, Expr extent) { return less_equal(0, index) & less(index, extent); }

Expr math(std::string_view function, Expr a);
bool is_math(Expr expr, std::string_view function);
Expr select(Expr condition, Expr if_true, Expr if_false);

// To the compute type of `dtype`, without rounding to `dtype` itself.
Expr promote(Expr value, DType dtype);
// To `dtype`, rounding as a stored value would be.
Expr cast(Expr value, DType dtype);
Expr to_bits(Expr value, DType stored_float, DType integer_type);
Expr from_bits(Expr bits, DType stored_float);

// Whether every value of the expression is one of the float type's.
bool exactly_fits(Expr value, DType float_type);

// The same operation on other operands.
Expr rebuild(Expr expr, std::vector<Expr> operands);

}  // namespace fusewright
