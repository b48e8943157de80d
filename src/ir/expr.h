#pragma once

// One kind of expression serves for sizes, subscripts and element values. Expressions are immutable and
// interned, so equal ones are the same object: `==` is a pointer comparison, and sharing is free.
//
// Values have the type that arithmetic is done in. A bfloat16 element is a float32 from the moment that it is
// loaded, and is narrowed only by a store or an explicit kRound.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/dtype.h"

namespace fusewright {

enum class Op : uint8_t {
  kConstant,
  kUndefined,  // Any value will do, as in torch.empty.
  kAxis,       // A loop variable in [0, operand 0).
  kSymbol,     // A bounded size that the host knows at each call.
  kVariable,   // A value that the enclosing construct names: a monoid's operand, a reduction's result.
  kLoad,       // An element of a graph's value, by one subscript per dimension.
  kRead,       // An element of a kernel's buffer, by offset and mask. Zero where the mask is false.
  kSum,        // Of indices only: a constant plus a coefficient times each operand.
  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers round towards zero. Integer division by zero gives zero, here and in the next three.
  kRem,  // Has the sign of the dividend.
  kFloorDiv,
  kMod,  // Has the sign of the divisor.
  kMin,  // NaN wins, here and in kMax.
  kMax,
  kPow,
  kAtan2,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,  // By an amount within the type's width, here and in kShiftRight.
  kShiftRight,
  kLess,
  kLessEqual,
  kEqual,
  kNot,
  kNegate,
  kMath,  // A function of one float, from math_functions().
  kSelect,
  kCast,
  kRound,     // To the nearest value of a narrow float type.
  kToBits,    // The encoding of a float in a given type.
  kFromBits,  // Its inverse.
};

// Inclusive bounds on an integer. They saturate, and mean nothing for floats.
struct Interval {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;

  static Interval of(DType dtype);
  bool within(Interval other) const { return low >= other.low && high <= other.high; }
  bool operator==(const Interval&) const = default;
};

struct ExprNode;

class Expr {
 public:
  Expr() = default;
  Expr(int64_t index);  // NOLINT(google-explicit-constructor): integers are index constants.
  Expr(int index) : Expr(int64_t{index}) {}
  Expr(double) = delete;

  // Interns a node as it is. Everything but the simplifier uses the builders of ir/arithmetic.h.
  static Expr intern(ExprNode node);

  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Expr& other) const { return node_ == other.node_; }
  const ExprNode* operator->() const { return node_; }
  const ExprNode& operator*() const { return *node_; }
  Expr operator[](size_t operand) const;

  bool is(Op op) const;
  bool is_constant(double value) const;
  std::optional<int64_t> as_integer() const;
  double as_double() const;  // Of a constant.
  bool depends_on(Expr axis) const;

 private:
  const ExprNode* node_ = nullptr;
};

struct ExprNode {
  Op op;
  DType dtype;
  std::vector<Expr> operands;
  // A constant's bits; the number of an axis, symbol, variable, value, buffer or function; a sum's constant.
  int64_t payload = 0;
  // The type in memory for loads and reads, and the float type of kRound, kToBits and kFromBits.
  DType stored = DType::kIndex;
  std::vector<int64_t> coefficients;
  Interval range;  // Given for symbols, loads and reads; derived for the rest.

  // Derived by intern().
  uint64_t hash = 0;  // Of the structure, so it is the same in every process.
  uint64_t axes = 0;  // A bit for the number of each axis below.
  bool reads_memory = false;
  bool has_variable = false;
  bool has_symbol = false;
};

inline constexpr int kMaxAxes = 64;

using Index = std::vector<Expr>;
using Shape = std::vector<Expr>;

inline Expr Expr::operator[](size_t operand) const { return node_->operands[operand]; }
inline bool Expr::is(Op op) const { return node_->op == op; }

}  // namespace fusewright

template <>
struct std::hash<fusewright::Expr> {
  size_t operator()(const fusewright::Expr& expr) const { return expr->hash; }
};
