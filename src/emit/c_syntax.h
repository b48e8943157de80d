#pragma once

// How types and operations are spelled in C++ and CUDA, over the helpers of emit/device/scalars.h.

#include <string>
#include <string_view>
#include <vector>

#include "ir/expr.h"

namespace fusewright {

// An index is 32 bits wide where its range allows.
bool needs_64_bits(Expr index);
bool may_pass_32_bits_on_the_way(Expr sum);
std::string_view c_type(Expr expr);
std::string_view storage_type(DType dtype);

// The expression, given the text of its inputs. Anything with an operator comes in parentheses.
std::string c_text(Expr expr, const std::vector<std::string>& inputs);
std::string read_text(Expr access, const std::string& pointer, const std::vector<std::string>& inputs);

// Between an element as it is stored and as it is computed with.
std::string from_storage(DType stored, const std::string& text);
std::string to_storage(DType stored, const std::string& text);

std::string call_text(std::string_view function, const std::vector<std::string>& inputs);
std::string without_parentheses(const std::string& text);

// A user's name or text, made harmless.
std::string identifier_from(std::string_view name);
std::string comment_from(std::string_view text);

}  // namespace fusewright
