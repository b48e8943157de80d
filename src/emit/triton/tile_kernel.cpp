// Prints a tile program as a Triton kernel. A program instance takes a block of rows, and either holds all
// their columns or loops over them.

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "emit/c_syntax.h"
#include "emit/kernel.h"
#include "emit/sweep_order.h"
#include "emit/triton/syntax.h"
#include "ir/arithmetic.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

using Texts = std::vector<std::string>;

// The sweeps over whole tiles, with every read masked that the overhang could take out of bounds.
struct PaddedSweeps {
  Sweeps sweeps;
  Expr row_mask;
  Expr column_mask;

  explicit PaddedSweeps(const TileProgram& program) : sweeps(program.sweeps) {
    const TileSchedule& tile = program.schedule;
    sweeps.rows = ceil_div(sweeps.rows, tile.rows) * tile.rows;
    sweeps.columns = program.sweeps.columns->range.high <= tile.columns
                         ? tile.columns
                         : ceil_div(sweeps.columns, tile.columns) * tile.columns;
    row_mask = tile.rows == 1 ? boolean(true) : less(sweeps.row(), program.sweeps.rows);
    column_mask = less(sweeps.column(), program.sweeps.columns);
    Rewriter padded([&](Expr expr, const std::vector<Expr>& inputs) {
      if (expr.is(Op::kVariable)) return varying(expr);
      return expr.is(Op::kRead) ? rebuild(expr, {inputs[0], inputs[1] & mask_for(inputs[0])}) : Expr();
    });
    padded.replace(program.sweeps.row(), sweeps.row()).replace(program.sweeps.column(), sweeps.column());
    sweeps.rewrite(std::ref(padded));
  }

  // A reduction's result, marked with the axes that it varies along.
  Expr varying(Expr result) const {
    return Expr::intern(
        {Op::kVariable, result->dtype, {sweeps.row(), sweeps.scans ? sweeps.column() : 0}, result->payload});
  }

  Expr mask_for(Expr offset) const {
    return (offset.depends_on(sweeps.row()) ? row_mask : boolean(true)) &
           (offset.depends_on(sweeps.column()) ? column_mask : boolean(true));
  }
};

class TileKernelWriter {
 public:
  TileKernelWriter(const TileProgram& program, const KernelContext& context)
      : program_(program),
        tile_(program.schedule),
        context_(context),
        padded_(program),
        code_(context.slots, Language::kTriton),
        is_2d_(tile_.rows > 1 && tile_.columns > 1),
        loops_(program.sweeps.columns->range.high > tile_.columns) {}

  EmittedKernel write() {
    write_row();
    if (!loops_) write_column("");
    if (padded_.sweeps.scans) {
      write_scan();
    } else {
      for (const Sweep& sweep : in_order_of_need(padded_.sweeps)) write_sweep(sweep);
    }
    EmittedKernel emitted = wrap_as_triton_kernel(code_, functions_, context_);
    emitted.blocks = ceil_div(program_.sweeps.rows, tile_.rows);
    emitted.threads = 32 * tile_.warps;
    return emitted;
  }

 private:
  void name_mask(Expr mask, const char* name) {
    if (mask.is(Op::kConstant)) return;
    code_.line("{} = {}", name, code_.value(mask));
    code_.bind(mask, name);
  }

  void write_row() {
    const std::string block =
        needs_64_bits(padded_.sweeps.row()) ? "tl.program_id(0).to(tl.int64)" : "tl.program_id(0)";
    tile_.rows == 1
        ? code_.line("row = {}", block)
        : code_.line("row = {0} * {1} + tl.arange(0, {1}){2}", block, tile_.rows, is_2d_ ? "[:, None]" : "");
    if (program_.deals_rows_singly && tile_.rows > 1) code_.line("row = tl.max_contiguous(row, 1)");
    code_.bind(padded_.sweeps.row(), "row");
    name_mask(padded_.row_mask, "row_mask");
  }

  void write_column(std::string_view start) {
    if (padded_.sweeps.columns == 1) return;
    code_.line("column = {}tl.arange(0, {}){}{}", start, tile_.columns,
               needs_64_bits(padded_.sweeps.column()) ? ".to(tl.int64)" : "", is_2d_ ? "[None, :]" : "");
    code_.bind(padded_.sweeps.column(), "column");
    name_mask(padded_.column_mask, "column_mask");
  }

  void over_columns(const std::vector<Expr>& used, const std::function<void()>& body) {
    if (!loops_) return body();
    code_.hoist(used, {padded_.sweeps.column()});
    code_.open(
        fmt::format("for start in range(0, {}, {})", code_.value(program_.sweeps.columns), tile_.columns));
    write_column("start + ");
    body();
    code_.close();
  }

  std::string shape_text(int columns) const {
    return is_2d_ ? fmt::format("{}, {}", tile_.rows, columns) : columns > 1 ? std::to_string(columns) : "";
  }

  Texts declare_identities(const Monoid& monoid, int columns) {
    Texts names;
    for (const Expr identity : monoid.identity) {
      names.push_back(code_.fresh(monoid.name + "_so_far"));
      code_.line("{} = {}", names.back(), triton::full_text(shape_text(columns), identity));
    }
    return names;
  }

  // The operands as whole tiles, with the identity past the last column.
  Texts tile_operands(const Reduction& reduction) {
    Texts names;
    for (size_t each = 0; each < reduction.operands.size(); ++each) {
      code_.named_values({reduction.operands[each]});
      const Expr operand =
          select(padded_.column_mask, reduction.operands[each], reduction.monoid.identity[each]);
      names.push_back(operand.is(Op::kConstant) ? triton::full_text("", operand)
                                                : code_.named_values({operand})[0]);
      if (operand.depends_on(padded_.sweeps.column()) &&
          (!is_2d_ || operand.depends_on(padded_.sweeps.row())))
        continue;
      const std::string text = std::exchange(names.back(), code_.fresh("tile"));
      code_.line("{} = tl.broadcast_to({}, [{}])", names.back(), text, shape_text(tile_.columns));
    }
    return names;
  }

  static Texts combination(CodeWriter& code, const Monoid& monoid, const Texts& left, const Texts& right) {
    const auto bound = [&](const Texts& texts) {
      std::vector<Expr> variables;
      for (size_t each = 0; each < texts.size(); ++each)
        code.bind(variables.emplace_back(code.fresh_variable(monoid.identity[each]->dtype)), texts[each]);
      return variables;
    };
    const std::vector<Expr> first = bound(left);
    return code.values(monoid.apply(first, bound(right)));
  }

  void combine_into(const Monoid& monoid, const Texts& left, const Texts& right) {
    const Texts combined = combination(code_, monoid, left, right);
    code_.line("{} = {}", join(left, ", "), join(combined, ", "));
  }

  // Defines the monoid as a function beside the kernel, and gives its name.
  std::string combiner(const Monoid& monoid) {
    const std::string name = code_.fresh(fmt::format("{}_{}", context_.name, monoid.name));
    std::array<Texts, 2> sides;
    for (size_t each = 0; each < monoid.identity.size(); ++each) {
      sides[0].push_back(fmt::format("left{}", each));
      sides[1].push_back(fmt::format("right{}", each));
    }
    CodeWriter code({}, Language::kTriton);
    const Texts combined = combination(code, monoid, sides[0], sides[1]);
    code.line("return {}", join(combined, ", "));
    functions_ += fmt::format("@triton.jit\ndef {}({}, {}):\n{}\n\n", name, join(sides[0], ", "),
                              join(sides[1], ", "), code.text());
    return name;
  }

  // Reduces tiles along their columns. Triton's own reductions are much quicker in its interpreter.
  Texts reduced(const Monoid& monoid, const Texts& tiles) {
    const std::string& kind = monoid.name;
    const DType dtype = monoid.identity[0]->dtype;
    const char* along = is_2d_ ? "1, keep_dims=True" : "0";
    std::string text;
    if (kind == "sum") {
      text = fmt::format("tl.sum({}, {})", tiles[0], along);
    } else if (kind.ends_with("min") || kind.ends_with("max") || kind == "all" || kind == "any") {
      const bool is_least = kind.ends_with("min") || kind == "all";
      text = fmt::format("tl.{}({}{}, {})", is_least ? "min" : "max", tiles[0],
                         size_of(dtype) < 4 ? ".to(tl.int32)" : "", along);
      if (is_float(dtype))
        text = fmt::format("or_nan({}, {}, {})", text, tiles[0], is_2d_ ? "True" : "False");
    } else {
      text = fmt::format("tl.reduce({}, {}, {}{})", tiles[0], is_2d_ ? 1 : 0, combiner(monoid),
                         is_2d_ ? ", keep_dims=True" : "");
    }
    Texts names = {code_.fresh("row_" + kind)};
    code_.line("{} = {}{}", names[0], text,
               size_of(dtype) < 4 ? fmt::format(".to({})", triton::type_name(dtype)) : "");
    if (tiles.size() == 1) return names;
    names.push_back(code_.fresh("position"));
    code_.line("{0} = tl.min(tl.where(({1} == {2}) | ({1} != {1}), {3}, {4}), {5})", names[1], tiles[0],
               names[0], tiles[1], code_.value(monoid.identity[1]), along);
    return names;
  }

  void bind_results(const Reduction& reduction, const Texts& names) {
    for (size_t each = 0; each < names.size(); ++each)
      code_.bind(padded_.varying(reduction.results[each]), names[each]);
  }

  void write_stores(const std::vector<Store>& stores) {
    const std::optional<Monoid>& scatters = padded_.sweeps.scatters;
    for (const Store& store : stores) {
      const Expr mask = scatters ? padded_.row_mask : padded_.mask_for(store.offset);
      const Texts texts = code_.named_values({store.offset, store.value});
      const uint64_t axes = scatters ? padded_.sweeps.row()->axes : store.value->axes;
      code_.line("tl.{}({}, {}{}{})",
                 !scatters                 ? "store"
                 : scatters->name == "sum" ? "atomic_add"
                                           : "atomic_" + scatters->name,
                 triton::address_text(code_.pointer(store.slot), store.offset, texts[0], axes), texts[1],
                 mask.is_constant(1) ? "" : ", " + code_.value(mask), scatters ? ", sem=\"relaxed\"" : "");
    }
  }

  void write_sweep(const Sweep& sweep) {
    std::vector<Texts> tiles;
    for (const Reduction& reduction : sweep.reductions)
      tiles.push_back(loops_ ? declare_identities(reduction.monoid, tile_.columns) : Texts());
    if (!sweep.reductions.empty() || !sweep.stores.empty()) {
      over_columns(sweep.expressions(), [&] {
        for (size_t each = 0; each < tiles.size(); ++each) {
          const Texts operands = tile_operands(sweep.reductions[each]);
          loops_ ? combine_into(sweep.reductions[each].monoid, tiles[each], operands)
                 : void(tiles[each] = operands);
        }
        write_stores(sweep.stores);
      });
    }
    for (size_t each = 0; each < tiles.size(); ++each)
      bind_results(sweep.reductions[each], reduced(sweep.reductions[each].monoid, tiles[each]));
    write_stores(sweep.stores_after);
  }

  void write_scan() {
    const Reduction& scan = padded_.sweeps.reductions.at(0);
    const Monoid& monoid = scan.monoid;
    const Texts so_far = loops_ ? declare_identities(monoid, 1) : Texts();
    over_columns(padded_.sweeps.expressions(), [&] {
      const Texts terms = tile_operands(scan);
      Texts running;
      for (size_t each = 0; each < terms.size(); ++each)
        running.push_back(code_.fresh("running_" + monoid.name));
      const int along = is_2d_ ? 1 : 0;
      if ((monoid.name == "sum" || monoid.name == "product") && size_of(monoid.identity[0]->dtype) >= 4) {
        code_.line("{} = tl.{}({}, {})", running[0], monoid.name == "sum" ? "cumsum" : "cumprod", terms[0],
                   along);
      } else {
        code_.line("{} = tl.associative_scan({}, {}, {})", join(running, ", "),
                   terms.size() == 1 ? terms[0] : "(" + join(terms, ", ") + ")", along, combiner(monoid));
      }
      if (loops_) {
        combine_into(monoid, running, so_far);
        combine_into(monoid, so_far, reduced(monoid, terms));
      }
      bind_results(scan, running);
      write_stores(padded_.sweeps.stores);
    });
  }

  const TileProgram& program_;
  const TileSchedule& tile_;
  const KernelContext& context_;
  const PaddedSweeps padded_;
  CodeWriter code_;
  const bool is_2d_;
  const bool loops_;
  std::string functions_;
};

}  // namespace

EmittedKernel emit_kernel(const TileProgram& program, const KernelContext& context) {
  return TileKernelWriter(program, context).write();
}

}  // namespace fusewright
