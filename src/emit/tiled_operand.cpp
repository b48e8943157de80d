#include "emit/tiled_operand.h"

#include <algorithm>
#include <numeric>

#include "emit/c_syntax.h"
#include "emit/lane_loop.h"
#include "emit/thread_grid.h"
#include "ir/arithmetic.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

// The values of a counter that this thread takes: one in each turn.
struct Share {
  Expr counter;
  std::string name;
  int threads;
  std::string own;
  int first_turn = 0;
  int turns = static_cast<int>(ceil_divide(extent_of(counter), threads));

  // Runs of about equal length, none longer than `most`.
  std::vector<Share> split(int most) const {
    const auto length = static_cast<int>(ceil_divide(turns, ceil_divide(turns, std::max(1, most))));
    std::vector<Share> runs;
    for (int first = 0; first < turns; first += length)
      runs.push_back({counter, name, threads, own, first, std::min(length, turns - first)});
    return runs;
  }
};

struct Batch {
  Share positions;
  Share chunks;
};

class OperandWriter {
 public:
  OperandWriter(CodeWriter& code, const KernelContext& context, const TiledProgram& program,
                const TileOperand& operand)
      : code_(code),
        program_(program),
        operand_(operand),
        lane_loop_(code, context, program.lane),
        lanes_(extent_of(program.lane)),
        threads_(program.schedule.is_specialised ? 128 : 128 * program.schedule.warpgroups) {}

  void write(int zeros) {
    operand_.loading == Loading::kCopied ? write_copies() : write_computed();
    if (zeros < 0) return;
    code_.open(fmt::format("for (int position = thread; position < {}; position += {})",
                           extent_of(operand_.position), threads_));
    code_.line("store_lanes(reinterpret_cast<u32*>(to) + 4 * ({} + position), Lanes<u32, 4>{{}});", zeros);
    code_.close();
  }

 private:
  Batch whole_share() const {
    const int chunk_threads =
        operand_.along_depth
            ? std::gcd(program_.schedule.chunks, 16)
            : ThreadGrid::over(threads_, extent_of(operand_.position), extent_of(operand_.chunk), 32).down;
    const int position_threads = threads_ / chunk_threads;
    const int neighbours = operand_.along_depth ? chunk_threads : position_threads;
    const std::string inner = fmt::format("thread % {}", neighbours);
    const std::string outer = fmt::format("thread / {}", neighbours);
    return {{operand_.position, "position", position_threads, operand_.along_depth ? outer : inner},
            {operand_.chunk, "chunk", chunk_threads, operand_.along_depth ? inner : outer}};
  }

  // Threads past the counter's end repeat its last value.
  void open_loop(const Share& share) {
    const std::string& name = share.name;
    const int end_turn = share.first_turn + share.turns;
    const int extent = extent_of(share.counter);
    code_.line("#pragma unroll");
    code_.open(fmt::format("for (int {0}_turn = {1}; {0}_turn < {2}; ++{0}_turn)", name, share.first_turn,
                           end_turn));
    const std::string place = share.threads == 1
                                  ? name + "_turn"
                                  : fmt::format("{}_turn * {} + {}", name, share.threads, share.own);
    const bool overshoots = end_turn * share.threads > extent;
    code_.line("const bool has_{} = {};", name, overshoots ? fmt::format("{} < {}", place, extent) : "true");
    code_.line("const int {} = {};", name,
               overshoots ? fmt::format("has_{} ? {} : {}", name, place, extent - 1) : place);
    code_.bind(share.counter, name);
  }

  void for_each_item(const Batch& batch, const std::function<void()>& body) {
    open_loop(batch.positions);
    open_loop(batch.chunks);
    body();
    code_.close();
    code_.close();
  }

  std::string place_in_stage() const {
    const OperandLayout& layout = operand_.layout;
    return layout.in_panels
               ? fmt::format("to + 16 * (chunk / 8 * {} + position * 8 + ((chunk ^ position) & 7))",
                             8 * layout.pitch)
               : fmt::format("to + 16 * (chunk * {} + position)", layout.pitch);
  }

  void write_copies() {
    const Expr access = operand_.element;
    for_each_item(whole_share(), [&] {
      const std::vector<std::string> texts = code_.values({select(access[1], access[0], 0), access[1]});
      code_.line("if (has_position && has_chunk) copy_or_clear({}, &{}[{}], {});", place_in_stage(),
                 code_.pointer(access->payload), texts[0], texts[1]);
    });
  }

  // Those that differ from element to element, and so are seldom in L1, as far as there are registers.
  std::vector<Expr> early_reads() const {
    std::vector<Expr> reads = find_all(Op::kRead, {&operand_.element, 1});
    std::erase_if(reads, [&](Expr access) {
      return !access.depends_on(operand_.position) || !access.depends_on(program_.lane);
    });
    reads.resize(std::min<size_t>(reads.size(), program_.values_in_flight / lanes_));
    return reads;
  }

  void write_computed() {
    const std::vector<Expr> reads = early_reads();
    const int items = program_.values_in_flight / lanes_ / std::max(1, static_cast<int>(reads.size()));
    const Batch whole = whole_share();
    code_.hoist({operand_.element}, {operand_.position, operand_.chunk, program_.lane, program_.stage});
    bool is_first = true;
    for (const Share& positions : whole.positions.split(items / whole.chunks.turns)) {
      for (const Share& chunks : whole.chunks.split(items))
        write_batch({positions, chunks}, reads, std::exchange(is_first, false));
    }
  }

  // Nothing uses what is loaded until all of it has been asked for.
  void write_batch(const Batch& batch, const std::vector<Expr>& reads, bool is_first) {
    std::vector<std::string> loaded;
    for (const Expr access : reads) {
      const std::string name = code_.fresh(code_.stem(access->payload) + "loaded");
      code_.line("Lanes<{}, {}> {}[{}][{}];", storage_type(access->stored), lanes_, name,
                 batch.positions.turns, batch.chunks.turns);
      loaded.push_back(fmt::format("{}[position_turn - {}][chunk_turn - {}]", name,
                                   batch.positions.first_turn, batch.chunks.first_turn));
    }
    if (is_first) code_.open("if (is_wanted)");
    for_each_item(batch, [&] {
      for (size_t each = 0; each < reads.size(); ++each) write_load(reads[each], loaded[each]);
    });
    if (is_first) {
      code_.close();
      code_.line("meanwhile();");
      code_.line("if (!is_wanted) return;");
    }
    for_each_item(batch, [&] {
      for (size_t each = 0; each < reads.size(); ++each) {
        const Expr access = reads[each];
        const std::string lane =
            lane_loop_.is_vector(access) ? lane_loop_.place_in_vector(access[0]) : "lane";
        code_.bind(access, from_storage(access->stored, fmt::format("{}[{}]", loaded[each], lane)));
      }
      code_.line("{} values[{}];", program_.sum_type(), lanes_);
      lane_loop_.write({operand_.element}, {}, [&](const std::vector<std::string>& texts) {
        code_.line("values[lane] = {};", texts[0]);
      });
      code_.line("if (has_position && has_chunk) store_operand<Tiling, {}>({}, values);",
                 16 * extent_of(operand_.chunk) * operand_.layout.pitch, place_in_stage());
    });
  }

  void write_load(Expr access, const std::string& into) {
    if (lane_loop_.is_vector(access))
      return code_.line("{} = {};", into, lane_loop_.vector_read(access, boolean(true)));
    lane_loop_.write(access->operands, {}, [&](const std::vector<std::string>& texts) {
      const std::string element = fmt::format("{}[{}]", code_.pointer(access->payload), texts[0]);
      code_.line("{}[lane] = {};", into,
                 access[1].is_constant(1)
                     ? element
                     : fmt::format("({}) ? {} : {}{{}}", texts[1], element, storage_type(access->stored)));
    });
  }

  CodeWriter& code_;
  const TiledProgram& program_;
  const TileOperand& operand_;
  LaneLoop lane_loop_;
  const int lanes_;
  const int threads_;
};

}  // namespace

void write_tiled_operand(CodeWriter& code, const KernelContext& context, const TiledProgram& program,
                         const TileOperand& operand, int zeros) {
  OperandWriter(code, context, program, operand).write(zeros);
}

}  // namespace fusewright
