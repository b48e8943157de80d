#pragma once

#include <string>
#include <vector>

namespace fusewright {

// Rows of text in aligned columns, two spaces apart. Control characters are shown as '?', so that a
// user's text cannot drive the terminal.
class Table {
 public:
  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  std::string render() const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace fusewright
