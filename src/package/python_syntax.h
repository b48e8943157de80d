#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "base/json_fwd.h"

namespace fusewright::python {

// Literals that read back as exactly the text, whatever it holds.
std::string string_literal(std::string_view text);
std::string block_literal(std::string_view text);  // It keeps its lines.

std::string float_literal(double value);
std::string json_literal(const Json& value);
std::string dtype_literal(DType dtype);
std::string tuple_of(const std::vector<std::string>& items);

// A call or display, on one line if that fits and otherwise an item to a line.
std::string bracketed(std::string_view opening, const std::vector<std::string>& items,
                      std::string_view closing, int indentation);

bool is_identifier(std::string_view name);

// Makes distinct identifiers out of any text.
class Names {
 public:
  explicit Names(std::set<std::string> taken) : taken_(std::move(taken)) {}
  std::string make(std::string_view wanted);

 private:
  std::set<std::string> taken_;
};

}  // namespace fusewright::python
