// Prints a scan as a CUDA or CPU kernel. Each step loads some columns, scans them across the lanes and the
// threads that share the row, combines them with what came before, and stores them.

#include "base/text.h"
#include "emit/c_syntax.h"
#include "emit/lane_loop.h"
#include "emit/row_kernel.h"
#include "ir/arithmetic.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

class ScanKernelWriter : public RowKernelWriter {
 public:
  using RowKernelWriter::RowKernelWriter;

 private:
  void write_row() override {
    const Stretch& columns = columns_.at(0);
    const Expr lane = lane_of(columns);
    const Expr column = axis(kColumnAxis, columns.count);
    const auto in_lanes = [&](Expr result) {
      return Expr::intern({Op::kVariable, result->dtype, {column, lane}, result->payload});
    };
    Rewriter local([&](Expr expr, const auto&) { return expr.is(Op::kVariable) ? in_lanes(expr) : Expr(); });
    local.replace(sweeps_.row(), row_).replace(sweeps_.column(), columns.element(column));
    Sweeps own = sweeps_;
    own.rewrite(std::ref(local));

    const std::vector<std::string> so_far =
        declare_accumulators(own.reductions, "_so_far", schedule_.along_columns ? 1 : lanes_);
    code_.hoist(own.expressions(), {lane, column});
    const std::vector<std::pair<Expr, std::string>> ahead = declare_reads_ahead(own, columns);
    const Expr inside = open_steps(columns, "0", code_.operand(steps_of(columns)));
    for (const auto& [access, name] : ahead) {
      const std::string now = code_.fresh(code_.stem(access->payload) + "now");
      code_.line("const auto {} = {};", now, name);
      code_.line("{} = {};", name, read_at_step(access, columns, axis(kStepAxis, steps_of(columns)) + 1));
      const std::string place = LaneLoop(code_, context_, lane).place_in_vector(access[0]);
      code_.bind(access, from_storage(access->stored, fmt::format("{}[{}]", now, place)));
    }
    const std::string if_inside = inside.is_constant(1) ? "" : fmt::format("if ({})", code_.value(inside));
    const std::vector<std::string> here = declare_accumulators(own.reductions, "_here", lanes_);
    const std::vector<std::string> in_lane = subscripted(here, lane == 0 ? "0" : "lane");

    code_.open(if_inside);
    LaneLoop(code_, context_, lane)
        .write(own.reductions[0].operands, {}, [&](const std::vector<std::string>& texts) {
          for (size_t each = 0; each < texts.size(); ++each)
            code_.line("{} = {};", in_lane[each], texts[each]);
        });
    code_.close();
    schedule_.along_columns ? scan_along_lanes(here, so_far) : scan_each_lane(here, so_far);
    code_.open(if_inside);
    for (size_t each = 0; each < here.size(); ++each)
      code_.bind(in_lanes(own.reductions[0].results[each]), in_lane[each]);
    LaneLoop(code_, context_, lane).write({}, own.stores);
    code_.close();
    code_.close();
  }

  std::string read_at_step(Expr access, const Stretch& columns, Expr step) {
    const Expr column = step * schedule_.column_threads + column_thread();
    return LaneLoop(code_, context_, lane_of(columns))
        .vector_read(substitute(access, axis(kColumnAxis, columns.count), column),
                     less(column, columns.count));
  }

  // Where a step has barriers, its vectors are asked for during the one before.
  std::vector<std::pair<Expr, std::string>> declare_reads_ahead(const Sweeps& own, const Stretch& columns) {
    std::vector<std::pair<Expr, std::string>> ahead;
    if (!schedule_.along_columns || schedule_.column_threads <= 32 || steps_of(columns)->range.high < 2)
      return ahead;
    const LaneLoop loop(code_, context_, lane_of(columns));
    for (const Expr access : find_all(Op::kRead, own.reductions[0].operands)) {
      if (!loop.is_vector(access) || access[0]->reads_memory || !access[1].is_constant(1)) continue;
      const std::string& name =
          ahead.emplace_back(access, code_.fresh(code_.stem(access->payload) + "ahead")).second;
      code_.line("auto {} = {};", name, read_at_step(access, columns, 0));
    }
    return ahead;
  }

  void scan_each_lane(const std::vector<std::string>& here, const std::vector<std::string>& so_far) {
    for_each_lane(lanes_, [&] {
      write_combination(sweeps_.reductions, subscripted(so_far, "lane"), subscripted(here, "lane"));
      for (size_t each = 0; each < here.size(); ++each)
        code_.line("{}[lane] = {}[lane];", here[each], so_far[each]);
    });
  }

  void scan_along_lanes(const std::vector<std::string>& here, const std::vector<std::string>& so_far) {
    const std::vector<Reduction>& scan = sweeps_.reductions;
    if (lanes_ > 1)
      for_each_lane(
          lanes_, [&] { write_combination(scan, subscripted(here, "lane"), subscripted(here, "lane - 1")); },
          1);
    declare_state(scan, so_far);
    code_.line("State total{{{}}};", join(subscripted(so_far, "0"), ", "));
    const std::string own =
        fmt::format("State{{{}}}", join(subscripted(here, std::to_string(lanes_ - 1)), ", "));
    if (schedule_.column_threads > 1) {
      code_.line("const State before = scan_across_columns<{}, {}>({}, total, combine);",
                 schedule_.row_threads, schedule_.column_threads, own);
    } else {
      code_.line("const State before = total;");
      code_.line("total = combine(total, {});", own);
    }
    for (const std::string& name : so_far) code_.line("{0}[0] = total.{0};", name);
    for_each_lane(lanes_,
                  [&] { write_combination(scan, subscripted(here, "lane"), members_of("before", so_far)); });
  }
};

}  // namespace

EmittedKernel emit_scan_kernel(const SweepProgram& program, const KernelContext& context) {
  return ScanKernelWriter(program, context).write();
}

}  // namespace fusewright
