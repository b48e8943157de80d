#pragma once

// How types and operations are spelled in Triton, over the helpers of emit/triton/device.

#include <string>
#include <string_view>
#include <vector>

#include "ir/expr.h"

namespace fusewright::triton {

std::string_view type_name(DType dtype);  // "tl.float32"

// The expression, given the text of its inputs. Anything with an operator comes in parentheses.
std::string text_of(Expr expr, const std::vector<std::string>& inputs);
std::string load_text(Expr access, const std::string& pointer, const std::vector<std::string>& inputs);
std::string raw_load_text(Expr access, const std::string& pointer,
                          const std::vector<std::string>& inputs);  // As stored.

// A block of pointers that varies with `row` and `column` wherever `offset` or `companion` does, as Triton
// requires of the mask and the values that go with it.
std::string address_text(const std::string& pointer, Expr offset, const std::string& offset_text,
                         uint64_t companion_axes);

// A block of this shape, such as "4, 1", filled with a constant.
std::string full_text(std::string_view shape, Expr constant);

}  // namespace fusewright::triton
