#pragma once

// A group together with how one kernel does it. The emitters print these.

#include <string>
#include <variant>
#include <vector>

#include "passes/group.h"
#include "schedule/attention_program.h"
#include "schedule/tiled/tiled_program.h"

namespace fusewright {

// Serves maps, row reductions and column reductions. A block has `row_threads` by `column_threads` threads,
// and each thread handles `lanes` neighbouring elements at a time.
struct SweepSchedule {
  bool along_columns = false;  // Which way neighbouring lanes, and neighbouring threads, lie.
  int lanes = 1;
  int row_threads = 1;
  int column_threads = 1;
  int repeats = 1;        // How many times a block moves on to further rows.
  bool resident = false;  // What several sweeps read stays in registers.
  bool serial = false;    // On a CPU: too little work to wake the other cores for.
  int cluster = 1;        // How many blocks a row's threads are spread over.
  bool unrolls = true;    // Its loop over the columns, unless each step is long already.
};

struct SweepProgram {
  Sweeps sweeps;
  SweepSchedule schedule;
  std::vector<int> tile_runs;  // That the rows have been reordered by. See in_tiles() and strips.h.
};

// The tile that one instance of a Triton kernel works on. Triton lays it over the threads.
struct TileSchedule {
  int rows = 1;
  int columns = 1;
  int warps = 4;
};

struct TileProgram {
  Sweeps sweeps;
  TileSchedule schedule;
  int stacked_rows = 1;  // That lie far apart, and are visited together for what they both read.
  // Triton gives a thread neighbouring rows if that makes one access a vector, and so spreads out all others.
  bool deals_rows_singly = false;
};

// How a skinny contraction's activations reach the tensor cores.
enum class Staging {
  kDirect,    // Read from global memory as they lie.
  kCopied,    // Copied to shared memory as they lie.
  kComputed,  // Computed into shared memory by each block.
};

struct SkinnySchedule {
  int tiles_per_warp = 1;
  int column_warps = 1;
  int depth_warps = 1;
  int chunks_in_flight = 1;
  Staging staging = Staging::kDirect;
  int rows_per_pass = 1;  // On a CPU.
};

// The shape of the prepared weights, and what the hand-written skeleton around them needs to know. The depth
// is padded, group by group, and `padded_k` runs over it.
struct SkinnyProgram {
  Contraction contraction;
  SkinnySchedule schedule;
  int64_t padded_group;
  int64_t padded_depth;
  int64_t groups;
  int64_t period;  // How far the skeleton sums along k before it scales.
  int tile_columns;
  DType operand_type;  // That the activations are staged in.
  int pieces;          // A float32 activation is the sum of three bfloat16 ones.
  bool centres_codes;  // Codes straddle zero, which costs a subtraction and saves digits.

  int codes_slot;
  int terms_slot = -1;  // Holds `stored_terms` numbers for each group and column.
  int table_slot = -1;
  int activations_slot = -1;  // Unless each block computes them.
  int stored_terms = 0;

  Expr padded_k;
  Expr activation;  // Over m and padded_k.
  Expr weight;      // Over padded_k and n, from the prepared buffers.
  Expr scale;       // These three are over one variable per stored term.
  Expr offset;
  Expr bias;
  Expr total;                 // The variable that the stores are written over.
  std::vector<Store> stores;  // Over m and n.
};

// A block computes `block_rows` by `panels` panels of the result. A panel is `vectors` vectors wide, and
// `register_rows` of its rows are summed in registers at once.
struct MatrixSchedule {
  int vector_bytes;
  int vectors;
  int register_rows;
  int panels;
  int block_rows;
};

struct MatrixProgram {
  MatrixForm form;
  MatrixSchedule schedule;
  Expr total;                 // The variable that the stores are written over.
  std::vector<Store> stores;  // Over the batch, m and n.

  int panel_columns() const { return schedule.vectors * schedule.vector_bytes / size_of(total->dtype); }
};

// A Triton program sums a tile of the result, `depth` steps at a time.
struct DotSchedule {
  int rows;
  int columns;
  int depth;
  int warps;
  int stages;
  int group;           // How many tiles lie above one another in the order of the programs.
  bool is_transposed;  // The right factor is tl.dot's first operand, which need not go through shared memory.
  int pieces = 1;      // How many tiles of the depth a turn of the loop multiplies.
};

struct DotProgram {
  MatrixForm form;
  DotSchedule schedule;
  Expr total;                 // The variable that the stores are written over.
  std::vector<Store> stores;  // Over the batch, m and n.
  bool left_is_rounded = false;
};

using Program = std::variant<SweepProgram, SkinnyProgram, TileProgram, MatrixProgram, DotProgram,
                             TiledProgram, AttentionProgram>;

// One way to compute a group.
struct Candidate {
  std::string name;         // It identifies the candidate in reports and tuning files.
  std::vector<Slot> slots;  // The group's, then those that the programs add.
  std::vector<Program> prepare;
  std::vector<Program> run;
};

}  // namespace fusewright
