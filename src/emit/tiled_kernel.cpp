// Prints a matmul or convolution for tensor cores, as a few small functions around the skeleton of
// cuda/device/tiled.cuh.

#include <algorithm>

#include "base/text.h"
#include "emit/c_syntax.h"
#include "emit/kernel.h"
#include "emit/tiled_epilogue.h"
#include "emit/tiled_operand.h"
#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/shape.h"
#include "plan/overlap.h"
#include "schedule/tiled/registers.h"

namespace fusewright {
namespace {

class TiledKernelWriter {
 public:
  TiledKernelWriter(const TiledProgram& program, const KernelContext& context)
      : program_(program),
        schedule_(program.schedule),
        slots_(concatenated(context.slots, {Slot{"totals", DType::kF32, 1}})),
        context_{context.name, context.comment, true, context.symbol_count, slots_},
        code_(slots_),
        sum_type_(program.sum_type()) {}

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
    program_.coded ? write_coded_steps(*program_.coded) : write_steps();
    open_function("finish", ", Sums<Tiling>& sums");
    if (program_.coded) code_.line("steps.restore_sizes(sums);");
    write_tiled_epilogue(code_, context_, program_);
    code_.close(";");
    if (schedule_.is_specialised) {
      code_.line("multiply_specialised<Tiling>({}, stages_of, left, right, steps, finish);",
                 join(code_.values({program_.tiles, program_.blocks}), ", "));
    } else {
      code_.line("multiply_in_lockstep<Tiling, {}<Tiling>>(stages_of, left, right, steps, finish);",
                 schedule_.is_hopper ? "WarpgroupCores" : "WarpCores");
    }

    std::vector<Store> stores = program_.stores();
    if (program_.scaled) stores.push_back(program_.scaled->doubt);
    if (program_.mapped) stores.push_back({program_.mapped->maps_slot});
    context_.comment = tiling_text() + context_.comment;
    EmittedKernel emitted =
        wrap_as_kernel(code_, stores, 128 * (schedule_.warpgroups + schedule_.is_specialised), context_, 1,
                       schedule_.resident_blocks);
    std::vector<std::string>& headers = emitted.kernel.headers;
    headers.insert(headers.end(),
                   {"cuda/device/fragments.cuh", "cuda/device/tiled.cuh", "cuda/device/tiled_epilogues.cuh"});
    if (program_.summary()) headers.emplace_back("cuda/device/tiled_summaries.cuh");
    if (program_.coded) headers.emplace_back("cuda/device/tiled_coded.cuh");
    if (schedule_.is_hopper) headers.insert(headers.end(), {kHopperHeader, "cuda/device/tiled_hopper.cuh"});
    if (program_.mapped) headers.emplace_back("cuda/device/tensor_maps.cuh");
    emitted.blocks = program_.blocks;
    emitted.shared_bytes = program_.layout.shared_bytes(schedule_);
    return emitted;
  }

 private:
  std::string tiling_text() const {
    const TiledLayout& layout = program_.layout;
    const auto is_computed = [](const TileOperand& operand) { return operand.loading == Loading::kComputed; };
    const int evenly = even_registers(schedule_), multiplying = multiplier_registers(schedule_);
    const int tiles = schedule_.row_tiles * program_.column_tiles + program_.adds_apart;
    const int fragments = program_.coded ? 32 * schedule_.row_tiles : 0;
    const bool moves_registers = schedule_.is_specialised && multiplying > evenly &&
                                 tiles * schedule_.columns / 2 + fragments + 72 > evenly;
    CodeWriter code(slots_);
    code.line("using Element = {};",
              program_.operand_type == DType::kF32 ? "tf32" : storage_type(program_.operand_type));
    code.line("using Sum = {};", sum_type_);
    code.line(
        "static constexpr bool kIsSplit = {}, kIsSpecialised = {}, kLeftIsStaged = {}, kRightIsStaged = {};",
        program_.arithmetic == Arithmetic::kSplit, schedule_.is_specialised, comes_whole(schedule_.left),
        comes_whole(schedule_.right));
    code.line("static constexpr bool kLeftIsMapped = {}, kRightIsMapped = {}, kDrainsEachStage = {};",
              schedule_.left == Loading::kMapped, schedule_.right == Loading::kMapped,
              program_.adds_apart || program_.coded);
    code.line("static constexpr int kStagedLeftBytes = {}, kCodeBits = {};", 16 * layout.staged_left_units,
              program_.coded ? program_.coded->bits : 0);
    if (program_.coded) {
      code.line(
          "static constexpr int kSteps = {}, kStepsInPeriod = {}, kCodesAreLinear = {}, kDecodesPairs = {};",
          layout.steps.size(), layout.period / 16, !program_.coded->value, program_.coded->in_pairs);
    }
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
    code.line("static constexpr bool kLeftIsComputed = {}, kRightIsComputed = {}, kOnlyCopies = {};",
              is_computed(program_.left), is_computed(program_.right),
              !is_computed(program_.left) && !is_computed(program_.right) && layout.zeros < 0);
    code.line("static constexpr int kLoaderRegisters = {}, kMultiplierRegisters = {};",
              moves_registers ? loader_registers(schedule_) : 0, moves_registers ? multiplying : 0);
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

  void write_coded_steps(const CodeTable& table) {
    code_.open("const auto look_up = [=](int code)");
    if (table.value) code_.bind(table.code, "code");
    code_.line("return {};", table.value ? code_.value(table.value) : "0.0f");
    code_.close(";");
    code_.line("const CodedSteps<Tiling, decltype(look_up)> steps{{look_up}};");
  }

  // A tensor map counts pairs of bytes. Its draft lies where the first stage will.
  void write_mapped(const char* name, const TileOperand& operand, const MappedMatrix& matrix) {
    const Expr first = operand.element;
    const int bytes = size_of(program_.operand_type);
    code_.line("TensorMap* const map = reinterpret_cast<TensorMap*>({}) + blockIdx.x;",
               code_.pointer(matrix.maps_slot));
    code_.open(fmt::format("if (warp_number() == {})", 4 * schedule_.warpgroups));
    code_.line(
        "make_tensor_map(map, *reinterpret_cast<TensorMap*>(dynamic_shared_memory()), {}, {}, {}, {});",
        code_.pointer(first->payload), join(code_.values({matrix.rows, matrix.depth * bytes / 2}), ", "),
        matrix.pitch * bytes, operand.layout.pitch);
    code_.close();
    open_function(name, ", int stage, char* to, Barrier& filled");
    for (int panel = 0; panel < schedule_.chunks / OperandLayout::kChunksInPanel; ++panel) {
      code_.line("copy_panel(to + {}, map, {}, filled);", 128 * panel * operand.layout.pitch,
                 join(code_.values(
                          {first[0] * bytes / 16, matrix.first_row, matrix.first_k * bytes / 2 + 64 * panel}),
                      ", "));
    }
    code_.close(";");
  }

  void write_operand(const char* name, const TileOperand& operand, int zeros) {
    if (operand.loading == Loading::kMapped) return write_mapped(name, operand, *program_.mapped);
    if (operand.loading == Loading::kStaged) {
      open_function(name, ", int stage");
      code_.line("return &{}[{}];", code_.pointer(operand.element->payload), code_.value(operand.element[0]));
      return code_.close(";");
    }
    open_function(name, operand.loading == Loading::kCopied
                            ? ", int stage, char* to, int thread"
                            : ", int stage, char* to, int thread, bool is_wanted, auto meanwhile");
    write_tiled_operand(code_, context_, program_, operand, zeros);
    code_.close(";");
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
