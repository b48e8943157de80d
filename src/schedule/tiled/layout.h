#pragma once

// How one block of a tiled product is laid out: its rows, its stages in shared memory, and the steps that
// multiply them. All of it is plain numbers, cheap enough to work out for every schedule that is considered.
// Distances in shared memory are in units of 16 bytes.

#include <vector>

#include "passes/group.h"

namespace fusewright {

enum class Loading {
  kStaged,    // An earlier kernel has laid out each stage, which is copied whole.
  kCopied,    // The elements lie in memory as they are needed, sixteen bytes at a time.
  kComputed,  // Threads evaluate the factor.
  kMapped,    // The elements are a matrix, which the copy engine brings through a tensor map.
};

inline bool comes_whole(Loading how) { return how == Loading::kStaged || how == Loading::kMapped; }

struct TiledSchedule {
  bool is_hopper = false;
  bool is_specialised = false;  // Blocks stay for many tiles, and one more warpgroup does the loading.
  int warpgroups = 1;
  int row_tiles = 1;  // Of 64 rows, for each warpgroup.
  int columns = 8;
  int chunks = 2;  // The depth of a stage.
  int stages = 2;
  int parts = 1;            // That the depth is shared out in, between blocks.
  int halo_dimensions = 0;  // How many of the last dimensions have their taps served from one copy.
  std::vector<int> box;     // Along each row group.
  bool in_patches =
      false;  // A row tile is 8 by 8 rows of the box, rather than 64 that run on through its halo.
  Loading left = Loading::kComputed;
  Loading right = Loading::kStaged;
  int piece_columns =
      0;  // How many the epilogue takes from shared memory at a time. With none, it uses registers.
  int resident_blocks = 1;

  bool maps() const { return left == Loading::kMapped || right == Loading::kMapped; }
  int rows() const { return 64 * warpgroups * row_tiles; }
};

// Dimensions of the result that a block's box treats as one.
struct RowGroup {
  std::vector<size_t> members;
  Expr extent = 1;
  const SlidingWindow* halo = nullptr;
  int multiple = 1;      // That the box must be, to hold whole cells.
  bool is_kept = false;  // A summary has a result for each of its places, so a box takes only one.

  int reach() const { return halo != nullptr ? halo->reach() : 0; }
  int phases() const { return halo != nullptr ? halo->phases : 1; }
};

struct FactorTraits {
  bool is_fixed;
  bool along_depth;  // Its neighbours in memory are neighbours in depth.
  bool can_be_copied;
  double bytes;  // Of the buffers that it reads.
  int64_t operations;
  std::optional<int64_t> pitch;  // In elements, if it lies in memory as a matrix that can be copied.
  int64_t stride = 1;            // In elements, between neighbouring rows of a window.
};

// What does not change with the size of the tiles.
struct TiledProblem {
  TiledProblem(const Group& whole, int halo_dimensions);

  // Coded weights are the rows, and can be packed in any order.
  bool stores_pairs_of_rows() const { return form.coded && !form.columns_are_neighbours; }

  const Group& group;
  const TiledForm& form;
  FactorTraits left;
  FactorTraits right;
  std::vector<RowGroup> row_groups;
  // The windows without a halo. Their taps are part of the depth, and each choice of phases is a variant
  // that has blocks of its own.
  std::vector<size_t> outer_windows;
  int lanes;        // In a chunk.
  int pieces;       // Of each factor.
  bool measures;    // Each row and column needs a scale that suits its own elements.
  bool adds_apart;  // Each stage's sums are added to the others outside the tensor cores.
  int variants = 1;
  int planes = 1;
  int column_tiles = 1;  // One for each choice of the halos' phases.
  int64_t columns;
  int64_t deepest;  // Of the variants.
  double mean_depth;
  int64_t cell_columns = 1;
  bool holds_cells = true;   // No cell of the epilogue spans two variants.
  bool stores_runs_of_rows;  // As many elements as the product has, with neighbouring rows side by side.

  // One entry for each halo: a tap's place in its window's list. A column tile has a list of these.
  std::vector<std::vector<std::vector<int>>> taps;
};

struct TileStep {
  int column_tile;
  int left;
  int between_halves;
  int right;
};

// What a chunk of the right operand holds.
struct RightChunk {
  int chunk;  // Negative for the zeros that pad a step.
  const std::vector<int>* tap;
};

// Each chunk's rows are neighbours, and chunks lie `pitch` apart. A copied operand lies in panels where it
// can: eight chunks of a row are then neighbours, swizzled, and only so does the cache serve them as one
// line.
struct OperandLayout {
  static constexpr int kChunksInPanel = 8;

  bool in_panels = false;
  int pitch = 0;
  int units = 0;

  int between_rows() const { return in_panels ? kChunksInPanel : 1; }
  int start_of(int chunk) const {
    return chunk / between_rows() * between_rows() * pitch + chunk % between_rows();
  }
};

struct TiledLayout {
  TiledLayout(const TiledProblem& problem, const TiledSchedule& schedule);

  std::vector<int> halo;  // The box with what its taps reach.
  int positions = 1;
  OperandLayout left;
  OperandLayout right;
  int zeros = -1;  // Where the left operand has a chunk of them, if a step needs it.
  std::vector<RightChunk> right_chunks;
  std::vector<TileStep> steps;
  int pixels = 1;  // Of the result, in the box.
  int totals_pitch;
  int staged_left_units;  // What is copied for a stage.
  int period = 0;         // Of coded weights: the depth that one scale and shift serve within a stage.

  int stage_bytes() const { return 16 * (left.units + right.units); }
  int totals_offset(const TiledSchedule& schedule) const;
  int barriers_offset(const TiledSchedule& schedule) const;
  int shared_bytes(const TiledSchedule& schedule) const {
    return barriers_offset(schedule) + 16 * schedule.stages;
  }
};

// A factor without the selects that make it zero, and the condition on which it is not.
struct MaskedFactor {
  explicit MaskedFactor(Expr factor);

  Expr value;
  Expr mask;
};

}  // namespace fusewright
