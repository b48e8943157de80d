// Prints a group's maps, reductions or scatter as a CUDA or CPU kernel.

#include <algorithm>

#include "base/text.h"
#include "emit/c_syntax.h"
#include "emit/lane_loop.h"
#include "emit/row_kernel.h"
#include "emit/sweep_order.h"
#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

// A float sum is restarted this often and added to a running total, so that its error stays small.
constexpr int64_t kStepsPerSubtotal = 64;

class SweepKernelWriter : public RowKernelWriter {
 public:
  SweepKernelWriter(const SweepProgram& program, const KernelContext& context)
      : RowKernelWriter(program, context), ordered_(in_order_of_need(sweeps_)) {}

 private:
  // Where lanes are rows, a reduction's result differs from lane to lane.
  Expr result_in_lanes(Expr result) const {
    return row_lane_ == 0 ? result
                          : Expr::intern({Op::kVariable, result->dtype, {row_lane_}, result->payload});
  }

  // The sweep in terms of this thread's row, the stretch's column, and the lane.
  Sweep localised(Sweep sweep, const Stretch& columns) const {
    Rewriter local(
        [&](Expr expr, const auto&) { return expr.is(Op::kVariable) ? result_in_lanes(expr) : Expr(); });
    local.replace(sweeps_.row(), row_)
        .replace(sweeps_.column(), columns.element(axis(kColumnAxis, columns.count)));
    for (Reduction& reduction : sweep.reductions) reduction.operands = local(reduction.operands);
    for (std::vector<Store>* stores : {&sweep.stores, &sweep.stores_after}) {
      for (Store& store : *stores) store = {store.slot, local(store.offset), local(store.value)};
    }
    return sweep;
  }

  void write_row() override {
    if (schedule_.resident) write_resident_reads();
    for (const Sweep& sweep : ordered_) {
      const std::vector<std::string> totals = declare_accumulators(sweep.reductions, "_so_far", lanes_);
      for (const Stretch& columns : columns_) {
        if (!sweep.reductions.empty() || !sweep.stores.empty())
          write_sweep(localised(sweep, columns), columns, totals);
      }
      finish_reductions(sweep, totals);
      if (sweep.stores_after.empty()) continue;
      code_.open(schedule_.column_threads > 1 ? "if (column_thread == 0)" : "");
      LaneLoop(code_, context_, row_lane_).write({}, localised(sweep, columns_.at(0)).stores_after);
      code_.close();
    }
  }

  // Reads once what several sweeps need. Issuing all these loads together also hides their latency.
  void write_resident_reads() {
    const Stretch& columns = columns_.at(0);
    const Expr column = axis(kColumnAxis, columns.count);
    LaneLoop loop(code_, context_, lane_of(columns));
    std::unordered_map<Expr, int> sweeps_reading;
    for (const Sweep& sweep : ordered_) {
      for (const Expr access : find_all(Op::kRead, localised(sweep, columns).expressions())) {
        const bool can_stay =
            access.depends_on(column) && !access->has_variable && (lanes_ == 1 || loop.is_vector(access));
        if (!can_stay || ++sweeps_reading[access] != 2) continue;
        const std::string& name =
            resident_.emplace_back(access, code_.fresh(code_.stem(access->payload) + "kept")).second;
        code_.line("Lanes<{}, {}> {}[{}];", storage_type(access->stored), lanes_, name,
                   steps_of(columns)->range.high);
      }
    }
    if (resident_.empty()) return;
    const Expr inside = open_steps(columns, "0", std::to_string(steps_of(columns)->range.high));
    for (const auto& [access, name] : resident_)
      code_.line("{}[step] = {};", name, loop.vector_read(access, inside));
    code_.close();
  }

  void write_sweep(const Sweep& sweep, const Stretch& columns, const std::vector<std::string>& totals) {
    const Expr lane = lane_of(columns);
    const Expr steps = steps_of(columns);
    code_.hoist(sweep.expressions(), {lane, axis(kColumnAxis, columns.count)});
    const auto sums_floats = [](const Reduction& reduction) {
      return reduction.monoid.name == "sum" && is_float(reduction.results[0]->dtype);
    };
    const bool uses_subtotals = !schedule_.resident && steps->range.high > 2 * kStepsPerSubtotal &&
                                std::ranges::any_of(sweep.reductions, sums_floats);
    const std::string count = code_.operand(schedule_.resident ? Expr(steps->range.high) : steps);
    if (uses_subtotals)
      code_.open(fmt::format("for ({} start = 0; start < {}; start += {})", c_type(columns.count + 2048),
                             count, kStepsPerSubtotal));
    const std::vector<std::string> accumulators =
        uses_subtotals ? declare_accumulators(sweep.reductions, "_here", lanes_) : totals;

    const std::string end = !uses_subtotals ? count
                            : divide_exactly(steps, kStepsPerSubtotal)
                                ? fmt::format("start + {}", kStepsPerSubtotal)
                                : fmt::format("minimum<{}>(start + {}, {})", c_type(columns.count + 2048),
                                              kStepsPerSubtotal, count);
    const Expr inside = open_steps(columns, uses_subtotals ? "start" : "0", end);
    if (!inside.is_constant(1)) code_.line("if (!({})) break;", code_.value(inside));
    LaneLoop loop(code_, context_, lane);
    for (const auto& [access, name] : resident_)
      code_.bind(access, from_storage(access->stored,
                                      fmt::format("{}[step][{}]", name, loop.place_in_vector(access[0]))));
    loop.write(sweep.operands(), sweep.stores, [&](const std::vector<std::string>& operands) {
      write_combination(sweep.reductions, subscripted(accumulators, lane == 0 ? "0" : "lane"), operands);
    });
    code_.close();

    if (!uses_subtotals) return;
    for_each_lane(lanes_, [&] {
      write_combination(sweep.reductions, subscripted(totals, "lane"), subscripted(accumulators, "lane"));
    });
    code_.close();
  }

  void finish_reductions(const Sweep& sweep, const std::vector<std::string>& totals) {
    if (sweep.reductions.empty()) return;
    for (int half = lanes_ / 2; schedule_.along_columns && half > 0; half /= 2) {
      for_each_lane(half, [&] {
        write_combination(sweep.reductions, subscripted(totals, "lane"),
                          subscripted(totals, fmt::format("lane + {}", half)));
      });
    }
    if (schedule_.column_threads > 1) write_exchange(sweep, totals);
    auto total = totals.begin();
    for (const Reduction& reduction : sweep.reductions) {
      for (const Expr result : reduction.results)
        code_.bind(result_in_lanes(result), *total++ + (row_lane_ == 0 ? "[0]" : "[lane]"));
    }
  }

  // All of a sweep's reductions cross the threads together.
  void write_exchange(const Sweep& sweep, const std::vector<std::string>& totals) {
    for_each_lane(schedule_.along_columns ? 1 : lanes_, [&] {
      declare_state(sweep.reductions, totals);
      code_.line("State all{{{}}};", join(subscripted(totals, "lane"), ", "));
      code_.line("all = combine_across_columns<{}, {}, {}>(all, combine);", schedule_.row_threads,
                 schedule_.column_threads / schedule_.cluster, schedule_.along_columns);
      if (schedule_.cluster > 1)
        code_.line("all = combine_across_cluster<{}>(all, combine);", schedule_.cluster);
      for (const std::string& name : totals) code_.line("{0}[lane] = all.{0};", name);
    });
  }

  const std::vector<Sweep> ordered_;
  std::vector<std::pair<Expr, std::string>> resident_;
};

// Each row adds one update. A CPU does them in order on one core.
class ScatterKernelWriter : public RowKernelWriter {
 public:
  using RowKernelWriter::RowKernelWriter;

 private:
  void write_row() override {
    const Store& store = sweeps_.stores.at(0);
    const std::vector<std::string> texts =
        code_.values(Rewriter().replace(sweeps_.row(), row_)(std::array{store.offset, store.value}));
    const std::string place = fmt::format("{}[{}]", code_.pointer(store.slot), texts[0]);
    if (!context_.is_gpu) return write_combination({{*sweeps_.scatters}}, {place}, {texts[1]});
    code_.line("{}_atomically<{}>(&{}, {});", sweeps_.scatters->name, c_type(store.value), place, texts[1]);
  }
};

}  // namespace

EmittedKernel emit_kernel(const SweepProgram& program, const KernelContext& context) {
  if (program.sweeps.scans) return emit_scan_kernel(program, context);
  if (program.sweeps.scatters) return ScatterKernelWriter(program, context).write();
  return SweepKernelWriter(program, context).write();
}

}  // namespace fusewright
