#pragma once

#include <functional>
#include <string>
#include <vector>

#include "emit/kernel.h"

namespace fusewright {

// Work that a thread does on several neighbouring elements at once. Whatever the lanes share is computed
// first, neighbouring elements are moved as vectors, and the rest is a loop that the compiler unrolls or
// vectorises.
class LaneLoop {
 public:
  // `lane` is the constant 0 if there is one lane.
  LaneLoop(CodeWriter& code, const KernelContext& context, Expr lane)
      : code_(code), context_(context), lane_(lane) {}

  // Writes the stores, and calls `use` within the loop with the text of each of `operands`.
  void write(const std::vector<Expr>& operands, const std::vector<Store>& stores,
             const std::function<void(const std::vector<std::string>&)>& use = nullptr);

  // Whether a read's lanes are neighbours that one aligned access fetches, and that access.
  bool is_vector(Expr access) const;
  std::string vector_read(Expr access, Expr mask);
  std::string place_in_vector(Expr offset) const;  // Of this lane's element, since lanes may run backwards.

 private:
  std::vector<std::pair<Expr, std::string>> spans_of_masked_reads(const std::vector<Expr>& roots);
  bool descends(Expr offset) const;
  std::optional<Expr> first_lane_offset(Expr offset) const;
  int lanes() const { return static_cast<int>(lane_->range.high) + 1; }

  CodeWriter& code_;
  const KernelContext& context_;
  Expr lane_;
};

}  // namespace fusewright
