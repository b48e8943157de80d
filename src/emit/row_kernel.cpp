#include "emit/row_kernel.h"

#include <array>

#include "emit/c_syntax.h"
#include "ir/arithmetic.h"

namespace fusewright {
namespace {

std::vector<Stretch> stretches_of(Expr extent, int lanes) {
  std::vector<Stretch> stretches = {{0, extent / lanes, lanes}, {extent / lanes * lanes, extent % lanes, 1}};
  std::erase_if(stretches, [](const Stretch& stretch) { return stretch.count == 0; });
  return stretches;
}

// Whole words vectorise, and cross between threads, best.
std::string_view accumulator_type(Expr value) { return size_of(value->dtype) < 4 ? "int" : c_type(value); }

}  // namespace

Expr Stretch::lane() const { return axis(kLaneAxis, lanes); }

Expr Stretch::element(Expr run) const { return first + run * lanes + lane(); }

RowKernelWriter::RowKernelWriter(const SweepProgram& program, const KernelContext& context)
    : sweeps_(program.sweeps),
      schedule_(program.schedule),
      context_(context),
      code_(context.slots),
      columns_(stretches_of(sweeps_.columns, schedule_.along_columns ? schedule_.lanes : 1)) {}

EmittedKernel RowKernelWriter::write() {
  const Expr blocks = context_.is_gpu ? write_gpu_blocks() : write_cpu_blocks();
  const int threads = context_.is_gpu ? schedule_.row_threads * schedule_.column_threads / schedule_.cluster
                      : schedule_.serial ? 1
                                         : 0;
  EmittedKernel emitted = wrap_as_kernel(code_, sweeps_.stores, threads, context_, schedule_.cluster);
  emitted.blocks = blocks;
  return emitted;
}

Expr RowKernelWriter::write_gpu_blocks() {
  const int cluster = schedule_.cluster;
  const int down = schedule_.column_threads / cluster;
  const int across = schedule_.row_threads;
  const Stretch rows = stretches_of(sweeps_.rows, schedule_.along_columns ? 1 : schedule_.lanes).at(0);
  const Expr blocks = ceil_div(rows.count, across * schedule_.repeats);
  const std::string_view type = c_type(blocks * across * schedule_.repeats);
  if (cluster > 1) {
    code_.line("const int column_thread = blockIdx.x % {0} * {1} + threadIdx.x % {1};", cluster, down);
  } else if (down > 1) {
    code_.line("const int column_thread = threadIdx.x {};",
               schedule_.along_columns ? fmt::format("% {}", down) : fmt::format("/ {}", across));
  }
  code_.bind(column_thread(), "column_thread");
  const std::string row_thread = down == 1                 ? "threadIdx.x"
                                 : schedule_.along_columns ? fmt::format("threadIdx.x / {}", down)
                                                           : fmt::format("threadIdx.x % {}", across);
  std::string block = fmt::format("{}(blockIdx.x{})", type, cluster > 1 ? fmt::format(" / {}", cluster) : "");
  if (schedule_.repeats > 1) {
    code_.line("#pragma unroll");
    code_.open(fmt::format("for (int repeat = 0; repeat < {}; ++repeat)", schedule_.repeats));
    block = fmt::format("({} * {} + repeat)", block, schedule_.repeats);
  }
  std::string row = across == 1 ? block : fmt::format("{} * {} + int({})", block, across, row_thread);
  const bool overshoots = blocks * across * schedule_.repeats != rows.count;
  if (overshoots && !sweeps_.scatters) {
    code_.line("// Threads past the end repeat the last row, so that all of them reach every barrier.");
    row = fmt::format("minimum<{}>({}, {})", type, row, code_.value(rows.count - 1));
  }
  code_.line("const {} row = {};", type, row);
  if (overshoots && sweeps_.scatters) code_.line("if (row >= {}) return;", code_.operand(rows.count));
  enter_row(rows);
  if (schedule_.repeats > 1) code_.close();
  return blocks * cluster;
}

// The last block takes the ragged end.
Expr RowKernelWriter::write_cpu_blocks() {
  const int lanes = schedule_.along_columns ? 1 : schedule_.lanes;
  const Expr whole = sweeps_.rows / lanes;
  for (const Stretch& rows : stretches_of(sweeps_.rows, lanes)) {
    const std::string count = code_.value(rows.count);
    if (rows.count == whole && rows.first == 0) {
      code_.open(fmt::format("for (i64 row = first_block; row < minimum<i64>(end_block, {}); ++row)", count));
    } else {
      code_.open(fmt::format("for (int row = 0; row < (end_block > {} ? {} : 0); ++row)",
                             code_.operand(whole), count));
    }
    enter_row(rows);
    code_.close();
  }
  return ceil_div(sweeps_.rows, lanes);
}

void RowKernelWriter::enter_row(const Stretch& rows) {
  code_.bind(axis(kRowAxis, rows.count), "row");
  row_ = rows.element(axis(kRowAxis, rows.count));
  row_lane_ = rows.lane();
  lanes_ = schedule_.along_columns ? schedule_.lanes : rows.lanes;
  write_row();
}

Expr RowKernelWriter::column_thread() const { return axis(kColumnThreadAxis, schedule_.column_threads); }

Expr RowKernelWriter::steps_of(const Stretch& columns) const {
  return ceil_div(columns.count, schedule_.column_threads);
}

Expr RowKernelWriter::open_steps(const Stretch& columns, const std::string& first, const std::string& last) {
  const Expr step = axis(kStepAxis, steps_of(columns));
  if (context_.is_gpu && schedule_.unrolls)
    code_.line("#pragma unroll{}", schedule_.resident || steps_of(columns)->range.high <= 16 ? ""
                                   : lanes_ > 2                                              ? " 4"
                                                                                             : " 8");
  code_.open(fmt::format("for ({} step = {}; step < {}; ++step)", c_type(columns.count + 2048), first, last));
  code_.bind(step, "step");
  const Expr column = step * schedule_.column_threads + column_thread();
  code_.line("const {} column = {};", c_type(column), code_.value(column));
  code_.bind(column, "column");
  code_.bind(axis(kColumnAxis, columns.count), "column");
  return less(column, columns.count);
}

void RowKernelWriter::for_each_lane(int count, const std::function<void()>& body, int first) {
  if (context_.is_gpu) code_.line("#pragma unroll");
  code_.open(fmt::format("for (int lane = {}; lane < {}; ++lane)", first, count));
  body();
  code_.close();
}

std::vector<std::string> RowKernelWriter::declare_accumulators(const std::vector<Reduction>& reductions,
                                                               const std::string& suffix, int lanes) {
  std::vector<std::string> names;
  for (const Reduction& reduction : reductions) {
    for (const Expr identity : reduction.monoid.identity) {
      names.push_back(code_.fresh(reduction.monoid.name + suffix));
      code_.line("{} {}[{}];", accumulator_type(identity), names.back(), lanes);
      code_.line("for (auto& each : {}) each = {};", names.back(), code_.value(identity));
    }
  }
  return names;
}

void RowKernelWriter::write_combination(const std::vector<Reduction>& reductions,
                                        const std::vector<std::string>& left,
                                        const std::vector<std::string>& right) {
  size_t next = 0;
  for (const Reduction& reduction : reductions) {
    const size_t width = reduction.monoid.identity.size();
    const bool is_simple = width == 1;
    if (!is_simple) code_.open("");
    std::array<std::vector<Expr>, 2> sides;
    for (size_t each = 0; each < 2 * width; ++each) {
      const Expr operand = code_.fresh_variable(reduction.monoid.identity[each % width]->dtype);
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

void RowKernelWriter::declare_state(const std::vector<Reduction>& reductions,
                                    const std::vector<std::string>& members) {
  code_.open("struct State");
  auto member = members.begin();
  for (const Reduction& reduction : reductions) {
    for (const Expr result : reduction.results) code_.line("{} {};", accumulator_type(result), *member++);
  }
  code_.close(";");
  code_.open("const auto combine = [](State a, State b)");
  write_combination(reductions, members_of("a", members), members_of("b", members));
  code_.line("return a;");
  code_.close(";");
}

std::vector<std::string> RowKernelWriter::subscripted(std::vector<std::string> names,
                                                      std::string_view subscript) {
  for (std::string& name : names) name += fmt::format("[{}]", subscript);
  return names;
}

std::vector<std::string> RowKernelWriter::members_of(std::string_view owner, std::vector<std::string> names) {
  for (std::string& name : names) name = fmt::format("{}.{}", owner, name);
  return names;
}

}  // namespace fusewright
