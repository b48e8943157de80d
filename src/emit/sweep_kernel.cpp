// Prints a group's sweeps as a CUDA or CPU kernel. The two differ in how a thread finds its rows, in whether
// threads share a row, and in that only a CPU has ragged ends, which it finishes one lane at a time.

#include <algorithm>

#include "base/text.h"
#include "emit/c_syntax.h"
#include "emit/lane_loop.h"
#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

enum SweepAxis {
  kLaneAxis = 10,
  kRowAxis,
  kColumnAxis,
  kStepAxis,
  kColumnThreadAxis,
  kOperandVariables = 1000
};

// A float sum is restarted this often and added to a running total, so that its error stays small.
constexpr int64_t kStepsPerSubtotal = 64;

// `count` runs of `lanes` neighbouring rows or columns, starting at `first`.
struct Stretch {
  Expr first;
  Expr count;
  int lanes;

  Expr lane() const { return axis(kLaneAxis, lanes); }
  Expr element(Expr run) const { return first + run * lanes + lane(); }
};

std::vector<Stretch> stretches_of(Expr extent, int lanes) {
  std::vector<Stretch> stretches = {{0, extent / lanes, lanes}, {extent / lanes * lanes, extent % lanes, 1}};
  std::erase_if(stretches, [](const Stretch& stretch) { return stretch.count == 0; });
  return stretches;
}

// Whole words vectorise, and cross between threads, best.
std::string_view accumulator_type(Expr value) { return size_of(value->dtype) < 4 ? "int" : c_type(value); }

// One pass over the columns.
struct Sweep {
  std::vector<Reduction> reductions;
  std::vector<Store> stores;
  std::vector<Store> stores_after;  // Made once per row.

  std::vector<Expr> operands() const {
    std::vector<Expr> all;
    for (const Reduction& reduction : reductions) all = concatenated(std::move(all), reduction.operands);
    return all;
  }
  std::vector<Expr> expressions() const { return Sweeps{1, 1, reductions, stores}.expressions(); }
};

// Each piece of work goes in the first sweep that has what it needs.
std::vector<Sweep> in_order_of_need(const Sweeps& sweeps) {
  std::vector<Sweep> ordered;
  std::unordered_map<int64_t, size_t> ready_after;
  const auto sweep_for = [&](std::span<const Expr> exprs, bool runs_after = false) {
    size_t first = 0;
    for (const Expr used : find_all(Op::kVariable, exprs))
      first = std::max(first, ready_after.at(used->payload) + (runs_after ? 0 : 1));
    ordered.resize(std::max(ordered.size(), first + 1));
    return first;
  };
  for (const Reduction& reduction : sweeps.reductions) {
    const size_t sweep = sweep_for(reduction.operands);
    ordered[sweep].reductions.push_back(reduction);
    for (const Expr result : reduction.results) ready_after[result->payload] = sweep;
  }
  for (const Store& store : sweeps.stores) {
    const bool is_per_row = !store.offset.depends_on(sweeps.column());
    Sweep& sweep = ordered[sweep_for({&store.value, 1}, is_per_row)];
    (is_per_row ? sweep.stores_after : sweep.stores).push_back(store);
  }
  return ordered;
}

class SweepKernelWriter {
 public:
  SweepKernelWriter(const SweepProgram& program, const KernelContext& context)
      : sweeps_(program.sweeps),
        schedule_(program.schedule),
        context_(context),
        code_(context.slots),
        ordered_(in_order_of_need(sweeps_)),
        rows_(stretches_of(sweeps_.rows, schedule_.along_columns ? 1 : schedule_.lanes)),
        columns_(stretches_of(sweeps_.columns, schedule_.along_columns ? schedule_.lanes : 1)) {}

  EmittedKernel write() {
    const Expr blocks = context_.is_gpu ? write_gpu_blocks() : write_cpu_blocks();
    const int threads = context_.is_gpu    ? schedule_.row_threads * schedule_.column_threads
                        : schedule_.serial ? 1
                                           : 0;
    EmittedKernel emitted = wrap_as_kernel(code_, sweeps_.stores, threads, context_);
    emitted.blocks = blocks;
    return emitted;
  }

 private:
  Expr write_gpu_blocks() {
    const int down = schedule_.column_threads;
    const int across = schedule_.row_threads;
    const Stretch& rows = rows_.at(0);
    const Expr blocks = ceil_div(rows.count, across * schedule_.repeats);
    const std::string_view type = c_type(blocks * across * schedule_.repeats);
    if (down > 1)
      code_.line("const int column_thread = threadIdx.x {};",
                 schedule_.along_columns ? fmt::format("% {}", down) : fmt::format("/ {}", across));
    code_.bind(column_thread(), "column_thread");
    const std::string row_thread = down == 1                 ? "threadIdx.x"
                                   : schedule_.along_columns ? fmt::format("threadIdx.x / {}", down)
                                                             : fmt::format("threadIdx.x % {}", across);
    std::string block = fmt::format("{}(blockIdx.x)", type);
    if (schedule_.repeats > 1) {
      code_.line("#pragma unroll");
      code_.open(fmt::format("for (int repeat = 0; repeat < {}; ++repeat)", schedule_.repeats));
      block = fmt::format("({} * {} + repeat)", block, schedule_.repeats);
    }
    std::string row = across == 1 ? block : fmt::format("{} * {} + int({})", block, across, row_thread);
    if (blocks * across * schedule_.repeats != rows.count) {
      code_.line("// Threads past the end repeat the last row, so that all of them reach every barrier.");
      row = fmt::format("minimum<{}>({}, {})", type, row, code_.value(rows.count - 1));
    }
    code_.line("const {} row = {};", type, row);
    write_row(rows);
    if (schedule_.repeats > 1) code_.close();
    return blocks;
  }

  // The last block takes the ragged end.
  Expr write_cpu_blocks() {
    const Expr whole = sweeps_.rows / (schedule_.along_columns ? 1 : schedule_.lanes);
    for (const Stretch& rows : rows_) {
      const std::string count = code_.value(rows.count);
      if (rows.count == whole && rows.first == 0) {
        code_.open(
            fmt::format("for (i64 row = first_block; row < minimum<i64>(end_block, {}); ++row)", count));
      } else {
        code_.open(fmt::format("for (int row = 0; row < (end_block > {} ? {} : 0); ++row)",
                               code_.value(whole), count));
      }
      write_row(rows);
      code_.close();
    }
    return ceil_div(sweeps_.rows, schedule_.along_columns ? 1 : schedule_.lanes);
  }

  Expr column_thread() const { return axis(kColumnThreadAxis, schedule_.column_threads); }
  Expr steps_of(const Stretch& columns) const { return ceil_div(columns.count, schedule_.column_threads); }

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

  void write_row(const Stretch& rows) {
    code_.bind(axis(kRowAxis, rows.count), "row");
    row_ = rows.element(axis(kRowAxis, rows.count));
    row_lane_ = rows.lane();
    lanes_ = schedule_.along_columns ? schedule_.lanes : rows.lanes;
    if (schedule_.resident) write_resident_reads();
    for (const Sweep& sweep : ordered_) {
      const std::vector<std::string> totals = declare_accumulators(sweep, "");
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

  Expr lane_of(const Stretch& columns) const { return schedule_.along_columns ? columns.lane() : row_lane_; }

  // Opens the loop over one thread's steps, from `first` to `last`, and gives the condition that a step is in
  // range.
  Expr open_steps(const Stretch& columns, const std::string& first, const std::string& last) {
    const Expr step = axis(kStepAxis, steps_of(columns));
    if (context_.is_gpu)
      code_.line("#pragma unroll{}", schedule_.resident || steps_of(columns)->range.high <= 16 ? "" : " 4");
    code_.open(
        fmt::format("for ({} step = {}; step < {}; ++step)", c_type(columns.count + 2048), first, last));
    code_.bind(step, "step");
    const Expr column = step * schedule_.column_threads + column_thread();
    code_.line("const {} column = {};", c_type(column), code_.value(column));
    code_.bind(column, "column");
    code_.bind(axis(kColumnAxis, columns.count), "column");
    return less(column, columns.count);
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

  std::vector<std::string> declare_accumulators(const Sweep& sweep, const std::string& suffix) {
    std::vector<std::string> names;
    for (const Reduction& reduction : sweep.reductions) {
      for (const Expr identity : reduction.monoid.identity) {
        names.push_back(code_.fresh(reduction.monoid.name + "_so_far" + suffix));
        code_.line("{} {}[{}];", accumulator_type(identity), names.back(), lanes_);
        code_.line("for (auto& each : {}) each = {};", names.back(), code_.value(identity));
      }
    }
    return names;
  }

  // Writes `left = left + right` for each reduction's monoid. Both sides are given as text.
  void write_combination(const std::vector<Reduction>& reductions, const std::vector<std::string>& left,
                         const std::vector<std::string>& right) {
    size_t next = 0;
    for (const Reduction& reduction : reductions) {
      const size_t width = reduction.results.size();
      const bool is_simple = width == 1;
      if (!is_simple) code_.open("");
      std::array<std::vector<Expr>, 2> sides;
      for (size_t each = 0; each < 2 * width; ++each) {
        const Expr operand =
            variable(kOperandVariables + operands_named_++, reduction.results[each % width]->dtype);
        std::string text = (each < width ? left : right)[next + each % width];
        if (!is_simple || each >= width) {
          const std::string name = code_.fresh(each < width ? "left" : "right");
          code_.line("const {} {} = {};", c_type(operand), name, text);
          text = name;
        }
        code_.bind(operand, text);
        sides[each / width].push_back(operand);
      }
      for (const std::string& text : code_.values(reduction.monoid.apply(sides[0], sides[1])))
        code_.line("{} = {};", left[next++], text);
      if (!is_simple) code_.close();
    }
  }

  static std::vector<std::string> subscripted(std::vector<std::string> names, std::string_view subscript) {
    for (std::string& name : names) name += fmt::format("[{}]", subscript);
    return names;
  }

  void for_each_lane(int count, const std::function<void()>& body) {
    if (context_.is_gpu) code_.line("#pragma unroll");
    code_.open(fmt::format("for (int lane = 0; lane < {}; ++lane)", count));
    body();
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
    const std::string count = code_.value(schedule_.resident ? Expr(steps->range.high) : steps);
    if (uses_subtotals)
      code_.open(fmt::format("for ({} start = 0; start < {}; start += {})", c_type(columns.count + 2048),
                             count, kStepsPerSubtotal));
    const std::vector<std::string> accumulators =
        uses_subtotals ? declare_accumulators(sweep, "_here") : totals;

    const std::string end = uses_subtotals
                                ? fmt::format("minimum<{}>(start + {}, {})", c_type(columns.count + 2048),
                                              kStepsPerSubtotal, count)
                                : count;
    const Expr inside = open_steps(columns, uses_subtotals ? "start" : "0", end);
    if (!inside.is_constant(1)) code_.line("if (!({})) break;", code_.value(inside));
    for (const auto& [access, name] : resident_)
      code_.bind(access, from_storage(access->stored, name + (lane == 0 ? "[step][0]" : "[step][lane]")));
    LaneLoop(code_, context_, lane)
        .write(sweep.operands(), sweep.stores, [&](const std::vector<std::string>& operands) {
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
    const auto members = [&](std::string_view owner) {
      std::vector<std::string> names;
      for (const std::string& total : totals) names.push_back(fmt::format("{}.{}", owner, total));
      return names;
    };
    for_each_lane(schedule_.along_columns ? 1 : lanes_, [&] {
      code_.open("struct State");
      auto total = totals.begin();
      for (const Reduction& reduction : sweep.reductions) {
        for (const Expr result : reduction.results) code_.line("{} {};", accumulator_type(result), *total++);
      }
      code_.close(";");
      code_.open(fmt::format(
          "const State all = combine_across_columns<{}, {}, {}>(State{{{}}}, [](State a, State b)",
          schedule_.row_threads, schedule_.column_threads, schedule_.along_columns,
          join(subscripted(totals, "lane"), ", ")));
      write_combination(sweep.reductions, members("a"), members("b"));
      code_.line("return a;");
      code_.close(");");
      for (const std::string& name : totals) code_.line("{0}[lane] = all.{0};", name);
    });
  }

  const Sweeps& sweeps_;
  const SweepSchedule& schedule_;
  const KernelContext& context_;
  CodeWriter code_;
  const std::vector<Sweep> ordered_;
  const std::vector<Stretch> rows_;
  const std::vector<Stretch> columns_;
  Expr row_;
  Expr row_lane_;
  int lanes_ = 1;
  int operands_named_ = 0;
  std::vector<std::pair<Expr, std::string>> resident_;
};

}  // namespace

EmittedKernel emit_kernel(const SweepProgram& program, const KernelContext& context) {
  return SweepKernelWriter(program, context).write();
}

}  // namespace fusewright
