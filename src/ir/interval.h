#pragma once

#include "ir/expr.h"

namespace fusewright {

// Bounds on a node's value, from those of its operands.
Interval range_of(const ExprNode& node);

// Whether an integer operation's exact result may not fit its type.
bool may_wrap(Expr expr);

int64_t floor_divide(int64_t dividend, int64_t divisor);
inline int64_t ceil_divide(int64_t dividend, int64_t divisor) { return -floor_divide(-dividend, divisor); }

}  // namespace fusewright
