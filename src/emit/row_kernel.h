#pragma once

#include <functional>
#include <string>
#include <vector>

#include "emit/kernel.h"

namespace fusewright {

enum KernelAxis { kLaneAxis = 10, kRowAxis, kColumnAxis, kStepAxis, kColumnThreadAxis };

// `count` runs of `lanes` neighbouring rows or columns, starting at `first`.
struct Stretch {
  Expr first;
  Expr count;
  int lanes;

  Expr lane() const;
  Expr element(Expr run) const;
};

// What the kernels of a SweepSchedule share: how a thread finds its rows and steps through their columns.
// CUDA and the CPU differ in whether threads share a row, and in that only a CPU has ragged ends, which it
// finishes one lane at a time.
class RowKernelWriter {
 public:
  RowKernelWriter(const SweepProgram& program, const KernelContext& context);
  virtual ~RowKernelWriter() = default;

  EmittedKernel write();

 protected:
  // The work of the row `row_`.
  virtual void write_row() = 0;

  Expr lane_of(const Stretch& columns) const { return schedule_.along_columns ? columns.lane() : row_lane_; }
  Expr column_thread() const;
  Expr steps_of(const Stretch& columns) const;
  // Opens the loop over one thread's steps, and gives the condition that a step is in range.
  Expr open_steps(const Stretch& columns, const std::string& first, const std::string& last);
  void for_each_lane(int count, const std::function<void()>& body, int first = 0);

  // An array of `lanes` for each member of each monoid, set to its identity.
  std::vector<std::string> declare_accumulators(const std::vector<Reduction>& reductions,
                                                const std::string& suffix, int lanes);
  // Writes `left = left + right` for each reduction's monoid. Both sides are given as text.
  void write_combination(const std::vector<Reduction>& reductions, const std::vector<std::string>& left,
                         const std::vector<std::string>& right);
  // Declares `State`, which holds all the monoids under these names, and the function `combine` of two.
  void declare_state(const std::vector<Reduction>& reductions, const std::vector<std::string>& members);

  static std::vector<std::string> subscripted(std::vector<std::string> names, std::string_view subscript);
  static std::vector<std::string> members_of(std::string_view owner, std::vector<std::string> names);

  const Sweeps& sweeps_;
  const SweepSchedule& schedule_;
  const KernelContext& context_;
  CodeWriter code_;
  const std::vector<Stretch> columns_;
  Expr row_;
  Expr row_lane_;
  int lanes_ = 1;

 private:
  Expr write_gpu_blocks();
  Expr write_cpu_blocks();
  void enter_row(const Stretch& rows);
};

EmittedKernel emit_scan_kernel(const SweepProgram& program, const KernelContext& context);

}  // namespace fusewright
