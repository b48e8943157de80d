#pragma once

// Functions of single elements, with PyTorch's rules at the edges.

#include "ir/arithmetic.h"

namespace fusewright {

Expr absolute(Expr x);
Expr sign_of(Expr x);
Expr sigmoid(Expr x);
Expr gelu(Expr x, bool by_tanh);
Expr power(Expr base, Expr exponent);

// Python's // and %, for floats too.
Expr floored_quotient(Expr a, Expr b);
Expr floored_remainder(Expr a, Expr b);

// By any amount: past the type's width, every bit has been shifted out.
Expr shifted(Op direction, Expr value, Expr amount);

}  // namespace fusewright
