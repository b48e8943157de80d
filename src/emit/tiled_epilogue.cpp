#include "emit/tiled_epilogue.h"

#include <algorithm>

#include "emit/lane_loop.h"
#include "emit/serial_sweeps.h"
#include "emit/thread_grid.h"
#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

class EpilogueWriter {
 public:
  EpilogueWriter(CodeWriter& code, const KernelContext& context, const TiledProgram& program)
      : code_(code), context_(context), program_(program), sum_type_(program.sum_type()) {}

  void write() {
    if (program_.scaled) write_unscaling(*program_.scaled);
    program_.in_shared ? write_finish(*program_.in_shared) : write_finish(*program_.in_registers);
  }

 private:
  void write_function(const std::string& heading, const std::vector<std::pair<Expr, std::string>>& parameters,
                      Expr result) {
    code_.open("const auto " + heading);
    for (const auto& [counter, name] : parameters) code_.bind(counter, name);
    code_.line("return {};", code_.value(result));
    code_.close(";");
  }

  void write_unscaling(const ScaledGuard& guard) {
    write_function("is_used = [](int row)", {{guard.row, "row"}}, guard.is_used);
    code_.line("if (has_doubts<Tiling>(sums, {:.1f}f, is_used)) *{} = 1;", guard.smallest_sure,
               code_.pointer(guard.doubt.slot));
    const Expr total = code_.fresh_variable(DType::kF32);
    write_change("unscaled", guard.column, total, total * guard.scale);
  }

  void write_change(const char* name, Expr column, Expr total, Expr changed) {
    write_function(fmt::format("{} = [=](int column, {} total)", name, sum_type_),
                   {{column, "column"}, {total, "total"}}, changed);
    code_.line("change_sums<Tiling>(sums, {});", name);
  }

  void write_unscaling(const RegisterEpilogue& epilogue, const SplitGuard& guard) {
    write_function("row_scale = [=](int row)", {{epilogue.row, "row"}}, guard.row_scale);
    write_function("column_scale = [=](int column)", {{epilogue.any_column, "column"}}, guard.column_scale);
    write_function("term = [=](int row, int column, int k)",
                   {{epilogue.row, "row"}, {epilogue.any_column, "column"}, {guard.k, "k"}}, guard.term);
    code_.line("unscale_and_mend<Tiling, {}>(sums, {}, row_scale, column_scale, term);",
               guard.has_exact_zeros, code_.value(guard.k[0]));
  }

  // See cuda/device/tiled_summaries.cuh.
  void write_team(const Monoid& monoid, int near, int far) {
    if (is_moments(monoid)) return code_.line("using Team = MomentsTeam<{}, {}>;", near, far);
    code_.open("struct Monoid");
    code_.line("static INLINE float identity() {{ return {}; }}", code_.value(monoid.identity[0]));
    code_.open("static INLINE float combine(float a, float b)");
    code_.bind(variable(0, DType::kF32), "a");
    code_.bind(variable(1, DType::kF32), "b");
    code_.line("return {};", code_.value(monoid.combine[0]));
    code_.close();
    code_.close(";");
    code_.line("using Team = PlainTeam<Monoid, {}, {}>;", near, far);
  }

  void write_partial_result(const PartialSummary& summary, const std::string& condition) {
    code_.line("if ({}) store_lanes(&{}[{}], result);", condition, code_.pointer(summary.result.slot),
               code_.value(summary.result.offset));
  }

  void write_summary(const RegisterEpilogue& epilogue, const PartialSummary& summary) {
    const std::vector<std::pair<Expr, std::string>> element = {
        {epilogue.row, "row"},
        {epilogue.column, fmt::format("(column >> {})", std::countr_zero<unsigned>(epilogue.run))},
        {epilogue.lane, fmt::format("(column & {})", epilogue.run - 1)},
        {epilogue.totals[0], "total"},
        {summary.share, "row"}};
    summary.is_across ? write_team(summary.monoid, 1, 4) : write_team(summary.monoid, 4, 32);
    write_function("is_inside = [=](int row, int column)", element, epilogue.inside);
    code_.open(fmt::format("const auto operand = [=](int row, int column, {} total) -> float", sum_type_));
    for (const auto& [counter, name] : element) code_.bind(counter, name);
    code_.line("if (!is_inside(row, column)) return 0;");
    code_.line("return {};", code_.value(summary.operand));
    code_.close(";");
    code_.open("const auto keep = [=](int row, int column, auto result)");
    for (const auto& [counter, name] : element) code_.bind(counter, name);
    write_partial_result(summary, code_.value(summary.has_result));
    code_.close(";");
    code_.line("summarise_{}<Tiling, Team>(sums, is_inside, operand, keep);",
               summary.is_across ? "rows" : "columns");
  }

  void write_finish(const RegisterEpilogue& epilogue) {
    if (epilogue.guard) write_unscaling(epilogue, *epilogue.guard);
    if (!epilogue.stores.empty()) write_stores(epilogue);
    if (epilogue.summary) write_summary(epilogue, *epilogue.summary);
  }

  void write_stores(const RegisterEpilogue& epilogue) {
    code_.open(fmt::format("const auto store = [=](int row, int column, const {} (&totals)[{}])", sum_type_,
                           epilogue.run));
    code_.bind(epilogue.row, "row");
    code_.bind(epilogue.column,
               epilogue.is_down ? "column"
                                : fmt::format("(column >> {})", std::countr_zero<unsigned>(epilogue.run)));
    // A run of a single pair has no loop over lanes.
    const auto sides = std::ssize(epilogue.totals);
    for (int side = 0; side < sides; ++side) {
      code_.bind(epilogue.totals[side], sides == 1           ? "totals[lane]"
                                        : epilogue.lane == 0 ? fmt::format("totals[{}]", side)
                                                             : fmt::format("totals[2 * lane + {}]", side));
    }
    const bool is_ragged = epilogue.inside.depends_on(epilogue.lane);
    if (is_ragged) {
      code_.line("#pragma unroll");
      code_.open(fmt::format("for (int lane = 0; lane < {}; ++lane)", epilogue.run / sides));
      code_.bind(epilogue.lane, "lane");
    }
    if (!epilogue.inside.is_constant(1))
      code_.line("if (!({})) {};", code_.value(epilogue.inside), is_ragged ? "continue" : "return");
    LaneLoop(code_, context_, is_ragged ? Expr(0) : epilogue.lane).write({}, epilogue.stores);
    if (is_ragged) code_.close();
    code_.close(";");
    code_.line("finish_in_{}<Tiling>(sums, store);", epilogue.is_down ? "pairs_of_rows" : "registers");
  }

  void write_finish(const SharedEpilogue& epilogue) {
    if (epilogue.head != epilogue.total)
      write_change("head", epilogue.any_column, epilogue.total, epilogue.head);
    write_function("place_of = [](int row, int column_tile)",
                   {{epilogue.row, "row"}, {epilogue.column_tile, "column_tile"}}, epilogue.place);
    const int totals = static_cast<int>(context_.slots.size()) - 1;
    Rewriter from_shared([&](Expr expr, const std::vector<Expr>& inputs) {
      const bool is_total = expr.is(Op::kRead) && expr->payload == kTotalsSlot;
      return is_total ? read(totals, expr->stored, inputs[0], inputs[1]) : Expr();
    });
    Sweeps sweeps = epilogue.sweeps;
    sweeps.rewrite(std::ref(from_shared));
    const std::optional<PartialSummary>& summary = epilogue.summary;
    const Expr operand = summary ? from_shared(summary->operand) : Expr(0);
    if (summary) write_team(summary->monoid, 1, 32);
    code_.open(fmt::format("const auto epilogue = [=](int piece, const {}* {}, int thread)", sum_type_,
                           code_.local_pointer(totals)));
    code_.bind(epilogue.piece, "piece");
    const int pixels = extent_of(epilogue.pixel);
    const int columns = extent_of(epilogue.column);
    const int wanted = epilogue.pixels_at_once;
    const int threads = 128 * program_.schedule.warpgroups;
    // A sector that two warps write parts of costs the memory a read, so each takes whole columns if it can.
    const ThreadGrid grid = summary || (pixels >= 96 && columns >= threads / 32)
                                ? ThreadGrid{32, threads / 32}
                                : ThreadGrid::over(threads, pixels, columns, pixels < 32 ? 8 : 32, wanted);
    const int64_t batches = ceil_divide(pixels, grid.across * wanted);
    const int64_t together = ceil_divide(pixels, grid.across * batches);
    code_.line("#pragma unroll 1");
    code_.open(fmt::format("for (int first = 0; first < {}; first += {})", pixels, grid.across * together));
    code_.line("#pragma unroll {}", std::max<int64_t>(1, epilogue.cells_at_once / together));
    code_.open(fmt::format("for (int turn = 0; turn < {}; ++turn)", ceil_divide(columns, grid.down)));
    code_.line("const int column = {};",
               grid.down == 1 ? "turn" : fmt::format("turn * {} + thread / {}", grid.down, grid.across));
    code_.bind(epilogue.column, "column");
    if (columns % grid.down != 0) code_.line("if (column >= {}) break;", columns);
    if (!epilogue.column_is_inside.is_constant(1))
      code_.line("if (!({})) break;", code_.value(epilogue.column_is_inside));
    const bool can_repeat = substitute(epilogue.pixel_is_inside, epilogue.pixel, 0).is_constant(1);
    std::vector<Expr> reads = find_all(Op::kRead, concatenated(sweeps.expressions(), {operand}));
    std::erase_if(reads, [&](Expr access) {
      return !can_repeat || access->has_variable || access.depends_on(epilogue.pixel) ||
             access.depends_on(sweeps.column());
    });
    code_.values(reads);
    if (summary) code_.line("float operands[{}] = {{}};", together);
    if (summary) code_.line("unsigned inside = 0;");

    code_.line("#pragma unroll");
    code_.open(fmt::format("for (int each = 0; each < {}; ++each)", together));
    code_.line("int pixel = first + each * {0} + unsigned(thread) % {0};", grid.across);
    code_.bind(epilogue.pixel, "pixel");
    if (summary)
      code_.line("bool counts = {};",
                 batches * together * grid.across > pixels ? fmt::format("pixel < {}", pixels) : "true");
    if (batches * together * grid.across > pixels) code_.line("pixel = minimum(pixel, {});", pixels - 1);
    if (!epilogue.pixel_is_inside.is_constant(1)) {
      // Doing the first pixel again is cheaper than a branch, around which nothing can be interleaved.
      code_.open("");
      code_.line("if (!({})) {};", code_.value(epilogue.pixel_is_inside),
                 !can_repeat ? "continue"
                 : summary   ? "pixel = counts = 0"
                             : "pixel = 0");
      code_.close();
    }
    write_row_serially(code_, context_, sweeps);
    if (summary) code_.line("operands[each] = {};", code_.value(operand));
    if (summary) code_.line("inside |= counts << each;");
    code_.close();
    if (summary) {
      code_.line("const auto result = Team{{inside}}.summary(operands);");
      code_.bind(summary->share, fmt::format("(first / {})", grid.across * together));
      code_.bind(epilogue.pixel, "0");
      write_partial_result(*summary, "thread % 32 == 0");
    }
    code_.close();
    code_.close();
    code_.close(";");
    code_.line("finish_in_shared<Tiling>(sums, place_of, epilogue);");
  }

  CodeWriter& code_;
  const KernelContext& context_;
  const TiledProgram& program_;
  const std::string_view sum_type_;
};

}  // namespace

void write_tiled_epilogue(CodeWriter& code, const KernelContext& context, const TiledProgram& program) {
  EpilogueWriter(code, context, program).write();
}

}  // namespace fusewright
