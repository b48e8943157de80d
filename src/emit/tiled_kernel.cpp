// Prints a matmul or convolution for tensor cores, as a few small functions around the skeleton of
// cuda/device/tiled.cuh.

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "emit/c_syntax.h"
#include "emit/kernel.h"
#include "emit/lane_loop.h"
#include "emit/serial_sweeps.h"
#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "plan/overlap.h"

namespace fusewright {
namespace {

constexpr int kMostValuesInFlight = 40;  // For a thread that computes an operand.

int extent_of(Expr counter) { return static_cast<int>(counter->range.high) + 1; }

// Threads laid over two counters, the first of which neighbouring threads differ in.
struct ThreadGrid {
  int across;
  int down;

  // The one that leaves the fewest idle, of those where at least `least` neighbours stay together. Of equals,
  // the narrowest in which a thread has no more than `wanted` turns across.
  static ThreadGrid over(int threads, int first, int second, int least, int wanted = 0) {
    ThreadGrid best{threads, 1};
    const auto turns = [&](ThreadGrid grid) {
      return ceil_divide(first, grid.across) * ceil_divide(second, grid.down);
    };
    for (int across = threads - least; across >= least; across -= least) {
      const bool wins_ties = ceil_divide(first, across) <= wanted;
      if (threads % across == 0 && turns({across, threads / across}) < turns(best) + (wins_ties ? 1 : 0))
        best = {across, threads / across};
    }
    return best;
  }
};

class TiledKernelWriter {
 public:
  TiledKernelWriter(const TiledProgram& program, const KernelContext& context)
      : program_(program),
        schedule_(program.schedule),
        slots_(concatenated(context.slots, {Slot{"totals", DType::kF32, 1}})),
        context_{context.name, context.comment, true, context.symbol_count, slots_},
        code_(slots_),
        sum_type_(is_float(program.operand_type) ? "float" : "int") {}

  EmittedKernel write() {
    code_.line("using Tiling = {}_tiling;", context_.name);
    if (program_.prefetched_bytes > 0) {
      code_.line("prefetch_share({}, {}, {});", code_.pointer(program_.right.element->payload),
                 program_.prefetched_bytes, code_.value(program_.blocks));
      code_.line("{}", kAwaitEarlierKernels);
    }
    if (program_.condition) code_.line("if (!({})) return;", code_.value(program_.condition));
    open_function("stages_of", "");
    code_.line("return int({});", code_.value(program_.stages));
    code_.close(";");
    write_operand("left", program_.left, program_.layout.zeros);
    write_operand("right", program_.right, -1);
    write_steps();
    open_function("finish", ", Sums<Tiling>& sums");
    std::vector<Store> stores = program_.stores();
    if (program_.scaled) {
      write_unscaling(*program_.scaled);
      stores.push_back(program_.scaled->doubt);
    }
    program_.in_shared ? write_finish(*program_.in_shared) : write_finish(*program_.in_registers);
    code_.close(";");
    if (schedule_.is_specialised) {
      code_.line("multiply_specialised<Tiling>({}, stages_of, left, right, steps, finish);",
                 join(code_.values({program_.tiles, program_.blocks}), ", "));
    } else {
      code_.line("multiply_in_lockstep<Tiling, {}<Tiling>>(stages_of, left, right, steps, finish);",
                 schedule_.is_hopper ? "WarpgroupCores" : "WarpCores");
    }

    context_.comment = tiling_text() + context_.comment;
    EmittedKernel emitted =
        wrap_as_kernel(code_, stores, 128 * (schedule_.warpgroups + schedule_.is_specialised), context_, 1,
                       schedule_.resident_blocks);
    std::vector<std::string>& headers = emitted.kernel.headers;
    headers.insert(headers.end(), {"cuda/device/fragments.cuh", "cuda/device/tiled.cuh"});
    if (schedule_.is_hopper) headers.insert(headers.end(), {kHopperHeader, "cuda/device/tiled_hopper.cuh"});
    emitted.blocks = program_.blocks;
    emitted.shared_bytes = program_.layout.shared_bytes(schedule_);
    return emitted;
  }

 private:
  std::string tiling_text() const {
    const TiledLayout& layout = program_.layout;
    const auto is_computed = [](const TileOperand& operand) { return operand.loading == Loading::kComputed; };
    const int groups = schedule_.warpgroups + 1;
    const int evenly = std::min(65536 / (128 * groups * schedule_.resident_blocks) / 8 * 8, 248);
    const int loading = loader_registers(schedule_);
    const int multiplying = std::min((evenly * groups - loading) / schedule_.warpgroups / 8 * 8, 248);
    const int tiles =
        schedule_.row_tiles * program_.column_tiles + (program_.arithmetic == Arithmetic::kSplit);
    const bool moves_registers =
        schedule_.is_specialised && multiplying > evenly && tiles * schedule_.columns / 2 + 72 > evenly;
    CodeWriter code(slots_);
    code.line("using Element = {};",
              program_.arithmetic == Arithmetic::kTf32 ? "tf32" : storage_type(program_.operand_type));
    code.line("using Sum = {};", sum_type_);
    code.line(
        "static constexpr bool kIsSplit = {}, kIsSpecialised = {}, kLeftIsStaged = {}, kRightIsStaged = {};",
        program_.arithmetic == Arithmetic::kSplit, schedule_.is_specialised,
        schedule_.left == Loading::kStaged, schedule_.right == Loading::kStaged);
    code.line(
        "static constexpr int kWarpgroups = {}, kRowTiles = {}, kColumnTiles = {}, kColumns = {}, kStages = "
        "{};",
        schedule_.warpgroups, schedule_.row_tiles, program_.column_tiles, schedule_.columns,
        schedule_.stages);
    code.line(
        "static constexpr int kLeftBytes = {}, kRightBytes = {}, kRightPitch = {}, kBetweenEights = {};",
        16 * layout.left.units, 16 * layout.right.units, layout.right.start_of(1), program_.between_eights);
    code.line("static constexpr int kLeftRowUnits = {}, kRightRowUnits = {};", layout.left.between_rows(),
              layout.right.between_rows());
    code.line("static constexpr int kRun = {}, kPieceColumns = {}, kTotalsPitch = {}, kTotalsOffset = {};",
              program_.in_registers ? program_.in_registers->run : 2, schedule_.piece_columns,
              layout.totals_pitch, layout.totals_offset(schedule_));
    code.line("static constexpr int kBarriersOffset = {};", layout.barriers_offset(schedule_));
    code.line("static constexpr bool kOnlyCopies = {};",
              !is_computed(program_.left) && !is_computed(program_.right) && layout.zeros < 0);
    code.line("static constexpr int kLoaderRegisters = {}, kMultiplierRegisters = {};",
              moves_registers ? loading : 0, moves_registers ? multiplying : 0);
    code.open("static INLINE int first_row(int row_tile)");
    code.bind(program_.row_tile, "row_tile");
    code.line("return {};", code.value(program_.first_row));
    code.close();
    return fmt::format("struct {}_tiling {{\n{}}};\n\n", context_.name, code.text());
  }

  void open_function(std::string_view name, std::string_view parameters) {
    code_.open(fmt::format("const auto {} = [=](int tile{})", name, parameters));
    code_.bind(program_.tile, "tile");
    code_.bind(program_.stage, "stage");
    for (size_t each = 0; each < program_.coordinates.size(); ++each) {
      const auto& [counter, value] = program_.coordinates[each];
      const size_t after = program_.coordinates.size() - each;
      const std::string own = each < 2    ? (each == 0 ? "batch" : "part")
                              : after < 3 ? (after == 2 ? "variant" : "column_block")
                                          : fmt::format("row_block{}", each - 2);
      if (counter == 0) continue;
      code_.line("const int {} = {};", own, code_.value(value));
      code_.bind(counter, own);
    }
  }

  void write_steps() {
    code_.open("const auto steps = [](auto multiply)");
    for (const TileStep& step : program_.layout.steps)
      code_.line("multiply({}, {}, {}, {});", step.column_tile, step.left, step.between_halves, step.right);
    code_.close(";");
  }

  // Opens a loop in which `counter` takes this thread's values. Threads past its end repeat the last.
  void open_share(Expr counter, const std::string& name, int threads, const std::string& own, int first_turn,
                  int end_turn) {
    code_.line("#pragma unroll");
    code_.open(
        fmt::format("for (int {0}_turn = {1}; {0}_turn < {2}; ++{0}_turn)", name, first_turn, end_turn));
    const std::string place =
        threads == 1 ? name + "_turn" : fmt::format("{}_turn * {} + {}", name, threads, own);
    const bool overshoots = end_turn * threads > extent_of(counter);
    code_.line("const bool has_{} = {};", name,
               overshoots ? fmt::format("{} < {}", place, extent_of(counter)) : "true");
    code_.line("const int {} = {};", name,
               overshoots ? fmt::format("has_{} ? {} : {}", name, place, extent_of(counter) - 1) : place);
    code_.bind(counter, name);
  }

  void write_operand(const char* name, const TileOperand& operand, int zeros) {
    if (operand.loading == Loading::kStaged) {
      open_function(name, ", int stage");
      code_.line("return &{}[{}];", code_.pointer(operand.element->payload), code_.value(operand.element[0]));
      return code_.close(";");
    }
    open_function(name, ", int stage, char* to, int thread");
    const int threads = schedule_.is_specialised ? 128 : 128 * schedule_.warpgroups;
    const int chunks = extent_of(operand.chunk);
    const int positions = extent_of(operand.position);
    const int chunk_threads = operand.along_depth ? std::gcd(schedule_.chunks, 16)
                                                  : ThreadGrid::over(threads, positions, chunks, 32).down;
    const int position_threads = threads / chunk_threads;
    const std::string own_chunk = operand.along_depth ? fmt::format("thread % {}", chunk_threads)
                                                      : fmt::format("thread / {}", position_threads);
    const std::string own_position = operand.along_depth ? fmt::format("thread / {}", chunk_threads)
                                                         : fmt::format("thread % {}", position_threads);
    const auto chunk_turns = static_cast<int>(ceil_divide(chunks, chunk_threads));
    const auto position_turns = static_cast<int>(ceil_divide(positions, position_threads));
    const auto for_each_item = [&](int first, int end, const std::function<void()>& body) {
      open_share(operand.position, "position", position_threads, own_position, first, end);
      open_share(operand.chunk, "chunk", chunk_threads, own_chunk, 0, chunk_turns);
      body();
      code_.close();
      code_.close();
    };
    const std::string place =
        operand.layout.in_panels
            ? fmt::format("to + 16 * (chunk / 8 * {} + position * 8 + ((chunk ^ position) & 7))",
                          8 * operand.layout.pitch)
            : fmt::format("to + 16 * (chunk * {} + position)", operand.layout.pitch);
    const int lanes = extent_of(program_.lane);
    const int together = operand.loading == Loading::kCopied
                             ? position_turns
                             : std::max(1, kMostValuesInFlight / (chunk_turns * lanes));
    const auto batch = static_cast<int>(ceil_divide(position_turns, ceil_divide(position_turns, together)));
    for (int first = 0; first < position_turns; first += batch) {
      const int end = std::min(first + batch, position_turns);
      if (operand.loading == Loading::kCopied) {
        for_each_item(first, end, [&] {
          const std::vector<std::string> texts =
              code_.values({select(operand.element[1], operand.element[0], 0), operand.element[1]});
          code_.line("if (has_position && has_chunk) copy_or_clear({}, &{}[{}], {});", place,
                     code_.pointer(operand.element->payload), texts[0], texts[1]);
        });
        continue;
      }
      // All the loads come first, so that they wait together.
      const std::string values = code_.fresh("values");
      const std::string own = fmt::format("{}[position_turn - {}][chunk_turn]", values, first);
      code_.line("{} {}[{}][{}][{}];", sum_type_, values, end - first, chunk_turns, lanes);
      for_each_item(first, end, [&] {
        LaneLoop(code_, context_, program_.lane)
            .write({operand.element}, {}, [&](const std::vector<std::string>& texts) {
              code_.line("{}[lane] = {};", own, texts[0]);
            });
      });
      for_each_item(first, end, [&] {
        code_.line("if (has_position && has_chunk) store_operand<Tiling, {}>({}, {});",
                   16 * chunks * operand.layout.pitch, place, own);
      });
    }
    if (zeros >= 0) {
      code_.open(
          fmt::format("for (int position = thread; position < {}; position += {})", positions, threads));
      code_.line("store_lanes(reinterpret_cast<u32*>(to) + 4 * ({} + position), Lanes<u32, 4>{{}});", zeros);
      code_.close();
    }
    code_.close(";");
  }

  void write_function(const std::string& heading, const std::vector<std::pair<Expr, std::string>>& parameters,
                      Expr result) {
    code_.open("const auto " + heading);
    for (const auto& [counter, name] : parameters) code_.bind(counter, name);
    code_.line("return {};", code_.value(result));
    code_.close(";");
  }

  void write_unscaling(const ScaledGuard& guard) {
    write_function("is_used = [](int row)", {{guard.row, "row"}}, guard.is_used);
    write_function("scale_of = [=](int column)", {{guard.column, "column"}}, guard.scale);
    code_.line("if (unscale_and_doubt<Tiling>(sums, {:.1f}f, is_used, scale_of)) *{} = 1;",
               guard.smallest_sure, code_.pointer(guard.doubt.slot));
  }

  void write_finish(const RegisterEpilogue& epilogue) {
    code_.open(fmt::format("const auto store = [=](int row, int column, const {} (&totals)[{}])", sum_type_,
                           epilogue.run));
    code_.bind(epilogue.row, "row");
    code_.bind(epilogue.column, fmt::format("(column >> {})", std::countr_zero<unsigned>(epilogue.run)));
    code_.bind(epilogue.total, "totals[lane]");
    const bool is_ragged = epilogue.inside.depends_on(epilogue.lane);
    if (is_ragged) {
      code_.line("#pragma unroll");
      code_.open(fmt::format("for (int lane = 0; lane < {}; ++lane)", epilogue.run));
      code_.bind(epilogue.lane, "lane");
    }
    if (!epilogue.inside.is_constant(1))
      code_.line("if (!({})) {};", code_.value(epilogue.inside), is_ragged ? "continue" : "return");
    LaneLoop(code_, context_, is_ragged ? Expr(0) : epilogue.lane).write({}, epilogue.stores);
    if (is_ragged) code_.close();
    code_.close(";");
    if (!epilogue.guard) return code_.line("finish_in_registers<Tiling>(sums, store);");

    const SplitGuard& guard = *epilogue.guard;
    write_function("row_scale = [=](int row)", {{epilogue.row, "row"}}, guard.row_scale);
    write_function("column_scale = [=](int column)", {{epilogue.any_column, "column"}}, guard.column_scale);
    write_function("term = [=](int row, int column, int k)",
                   {{epilogue.row, "row"}, {epilogue.any_column, "column"}, {guard.k, "k"}}, guard.term);
    code_.line("finish_split<Tiling, {}>(sums, {}, row_scale, column_scale, term, store);",
               guard.has_exact_zeros, code_.value(guard.k[0]));
  }

  void write_finish(const SharedEpilogue& epilogue) {
    write_function("place_of = [](int row, int column_tile)",
                   {{epilogue.row, "row"}, {epilogue.column_tile, "column_tile"}}, epilogue.place);
    const int totals = static_cast<int>(slots_.size()) - 1;
    Sweeps sweeps = epilogue.sweeps;
    sweeps.rewrite(Rewriter([&](Expr expr, const std::vector<Expr>& inputs) {
      const bool is_total = expr.is(Op::kRead) && expr->payload == kTotalsSlot;
      return is_total ? read(totals, expr->stored, inputs[0], inputs[1]) : Expr();
    }));
    code_.open(fmt::format("const auto epilogue = [=](int piece, const {}* {}, int thread)", sum_type_,
                           code_.local_pointer(totals)));
    code_.bind(epilogue.piece, "piece");
    const int pixels = extent_of(epilogue.pixel);
    const int columns = extent_of(epilogue.column);
    // A thread takes a few pixels at once, so that what belongs to a column is fetched once for them all.
    const int64_t work = operation_count(sweeps.expressions()) * sweeps.columns->range.high;
    const int wanted = work < 40 ? 8 : work < 200 ? 4 : 1;
    const ThreadGrid grid =
        ThreadGrid::over(128 * schedule_.warpgroups, pixels, columns, pixels < 32 ? 8 : 32, wanted);
    const int64_t batches = ceil_divide(pixels, grid.across * wanted);
    const int64_t together = ceil_divide(pixels, grid.across * batches);
    code_.line("#pragma unroll 1");
    code_.open(fmt::format("for (int first = 0; first < {}; first += {})", pixels, grid.across * together));
    code_.line("#pragma unroll {}", std::max<int64_t>(1, wanted / together));
    code_.open(fmt::format("for (int turn = 0; turn < {}; ++turn)", ceil_divide(columns, grid.down)));
    code_.line("const int column = {};",
               grid.down == 1 ? "turn" : fmt::format("turn * {} + thread / {}", grid.down, grid.across));
    code_.bind(epilogue.column, "column");
    if (columns % grid.down != 0) code_.line("if (column >= {}) break;", columns);
    if (!epilogue.column_is_inside.is_constant(1))
      code_.line("if (!({})) break;", code_.value(epilogue.column_is_inside));
    const bool can_repeat = substitute(epilogue.pixel_is_inside, epilogue.pixel, 0).is_constant(1);
    std::vector<Expr> reads = find_all(Op::kRead, sweeps.expressions());
    std::erase_if(reads, [&](Expr access) {
      return !can_repeat || access->has_variable || access.depends_on(epilogue.pixel) ||
             access.depends_on(sweeps.column());
    });
    code_.values(reads);

    code_.line("#pragma unroll");
    code_.open(fmt::format("for (int each = 0; each < {}; ++each)", together));
    code_.line("int pixel = first + each * {0} + unsigned(thread) % {0};", grid.across);
    code_.bind(epilogue.pixel, "pixel");
    if (batches * together * grid.across > pixels) code_.line("pixel = minimum(pixel, {});", pixels - 1);
    if (!epilogue.pixel_is_inside.is_constant(1)) {
      // Doing the first pixel again is cheaper than a branch, around which nothing can be interleaved.
      code_.open("");
      code_.line("if (!({})) {};", code_.value(epilogue.pixel_is_inside),
                 can_repeat ? "pixel = 0" : "continue");
      code_.close();
    }
    write_row_serially(code_, context_, sweeps);
    code_.close();
    code_.close();
    code_.close();
    code_.close(";");
    code_.line("finish_in_shared<Tiling>(sums, place_of, epilogue);");
  }

  const TiledProgram& program_;
  const TiledSchedule& schedule_;
  const std::vector<Slot> slots_;
  KernelContext context_;
  CodeWriter code_;
  const std::string_view sum_type_;
};

}  // namespace

EmittedKernel emit_kernel(const TiledProgram& program, const KernelContext& context) {
  return TiledKernelWriter(program, context).write();
}

}  // namespace fusewright
