#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ir/expr.h"

namespace fusewright::pt2 {

// Reads a size as SymPy prints it: "Mul(Integer(2), Symbol('s0', positive=True))". Gives a null expression if
// it uses a symbol or function that is not known.
Expr parse_size(std::string_view text, const std::map<std::string, Expr>& symbols);

}  // namespace fusewright::pt2
