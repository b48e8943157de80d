// Prints a matmul or convolution for the CPU, as three small functions around the skeleton of
// cpu/device/matrix.h.

#include <algorithm>

#include "emit/c_syntax.h"
#include "emit/kernel.h"
#include "ir/arithmetic.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

class MatrixKernelWriter {
 public:
  MatrixKernelWriter(const MatrixProgram& program, const KernelContext& context)
      : program_(program),
        form_(program.form),
        context_(context),
        code_(context.slots),
        type_(c_type(program.total)),
        index_type_(c_type(form_.batches + form_.rows + form_.columns + form_.depth + 4096)) {}

  EmittedKernel write() {
    const MatrixSchedule& schedule = program_.schedule;
    code_.bind(form_.batch(), "batch");
    code_.bind(form_.m(), "m");
    code_.open(fmt::format("const auto depth_of = [=]({0} batch) -> {0}", index_type_));
    code_.line("return {};", code_.value(form_.own_depth));
    code_.close(";");
    write_left_row();
    write_pack_right();
    write_finish();
    const std::vector<std::string> sizes = code_.values({form_.rows, form_.columns});
    code_.line("MatrixTiling<{}, {}, {}, {}, {}, {}>::run<{}>(", type_, schedule.vector_bytes,
               schedule.vectors, schedule.register_rows, schedule.panels, schedule.block_rows, index_type_);
    code_.line("    first_block, end_block, {}, {}, depth_of, left_row, pack_right, finish);", sizes[0],
               sizes[1]);
    EmittedKernel emitted = wrap_as_kernel(code_, program_.stores, 0, context_);
    emitted.kernel.headers.emplace_back("cpu/device/matrix.h");
    emitted.blocks = form_.batches * ceil_div(form_.rows, schedule.block_rows) *
                     ceil_div(form_.columns, schedule.panels * program_.panel_columns());
    return emitted;
  }

 private:
  // Opens a loop in which `along` goes `count` steps from `first`.
  void open_lanes(Expr along, const char* name, const char* first, const char* count) {
    code_.line("#pragma omp simd");
    code_.open(fmt::format("for (int lane = 0; lane < {}; ++lane)", count));
    code_.line("const {} {} = {} + lane;", index_type_, name, first);
    code_.bind(along, name);
  }

  void write_left_row() {
    const Expr left = form_.left;
    code_.open(fmt::format(
        "const auto left_row = [=]({0} batch, {0} m, {0} start, int depth, {1}* spare) -> const {1}*",
        index_type_, type_));
    if (left.is(Op::kRead) && left->stored == left->dtype && left[1].is_constant(1) &&
        !(left[0] - form_.k()).depends_on(form_.k())) {
      code_.line("return &{}[{}] + start;", code_.pointer(left->payload), code_.value(left[0] - form_.k()));
    } else {
      code_.hoist({left}, {form_.k()});
      open_lanes(form_.k(), "k", "start", "depth");
      code_.line("spare[lane] = {};", code_.value(left));
      code_.close();
      code_.line("return spare;");
    }
    code_.close(";");
  }

  // The largest parts that depend on the column alone and are not linear in it, such as a pixel's row.
  std::vector<Expr> worth_tabulating() const {
    std::vector<Expr> parts;
    for (const Expr expr : post_order(form_.right)) {
      if (!expr.depends_on(form_.k())) continue;
      for (const Expr input : inputs_of(expr)) {
        const bool is_linear = input->dtype == DType::kIndex && !(input - form_.n()).depends_on(form_.n());
        if (input.depends_on(form_.n()) && !input.depends_on(form_.k()) && !is_linear &&
            std::ranges::count(parts, input) == 0)
          parts.push_back(input);
      }
    }
    return parts;
  }

  void write_pack_right() {
    code_.open(
        fmt::format("const auto pack_right = [=]({0} batch, {0} first, int width, {0} start, int depth, {1}* "
                    "__restrict__ panel)",
                    index_type_, type_));
    const std::vector<Expr> parts = worth_tabulating();
    std::vector<std::string> tables;
    for (const Expr part : parts) {
      tables.push_back(code_.fresh("by_column"));
      code_.line("{} {}[{}];", size_of(part->dtype) < 4 ? "int" : c_type(part), tables.back(),
                 program_.panel_columns());
      open_lanes(form_.n(), "n", "first", "width");
      code_.line("{}[lane] = {};", tables.back(), code_.value(part));
      code_.close();
    }
    code_.open(fmt::format("for ({} k = start; k < start + depth; ++k, panel += {})", index_type_,
                           program_.panel_columns()));
    code_.bind(form_.k(), "k");
    for (size_t each = 0; each < parts.size(); ++each)
      code_.bind(parts[each], fmt::format("{}({}[lane])", c_type(parts[each]), tables[each]));
    code_.hoist({form_.right}, {form_.n()});
    open_lanes(form_.n(), "n", "first", "width");
    code_.line("panel[lane] = {};", code_.value(form_.right));
    code_.close();
    code_.close();
    code_.close(";");
  }

  void write_finish() {
    code_.open(
        fmt::format("const auto finish = [=]({0} batch, {0} m, {0} first, int width, const {1}* totals)",
                    index_type_, type_));
    const Expr total =
        Expr::intern({Op::kVariable, program_.total->dtype, {form_.n()}, program_.total->payload});
    Sweeps results{.stores = program_.stores};
    results.rewrite(Rewriter().replace(program_.total, total));
    code_.bind(total, "totals[lane]");
    code_.hoist(results.expressions(), {form_.n()});
    open_lanes(form_.n(), "n", "first", "width");
    const std::vector<std::string> texts = code_.values(results.expressions());
    const std::string guard =
        form_.exists.is_constant(1) ? "" : fmt::format("if ({}) ", code_.value(form_.exists));
    for (size_t each = 0; each < results.stores.size(); ++each) {
      const int slot = results.stores[each].slot;
      code_.line("{}{}[{}] = {};", guard, code_.pointer(slot), texts[2 * each],
                 to_storage(context_.slots[slot].dtype, texts[2 * each + 1]));
    }
    code_.close();
    code_.close(";");
  }

  const MatrixProgram& program_;
  const MatrixForm& form_;
  const KernelContext& context_;
  CodeWriter code_;
  const std::string_view type_;
  const std::string_view index_type_;
};

}  // namespace

EmittedKernel emit_kernel(const MatrixProgram& program, const KernelContext& context) {
  return MatrixKernelWriter(program, context).write();
}

}  // namespace fusewright
