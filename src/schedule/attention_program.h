#pragma once

#include "ir/attention.h"

namespace fusewright {

struct AttentionSchedule {
  enum class Kind {
    kPlain,       // A few threads for each query.
    kSplitting,   // Only turns float32 operands into pairs of float16, for either of the next two.
    kWarps,       // mma.sync, on sm_80 and newer.
    kWarpgroups,  // wgmma, on sm_90a.
    kRepair,      // As kPlain, for the results that splitting spoiled.
  };

  Kind kind = Kind::kPlain;
  int block_rows = 64;
  int block_keys = 64;
  int stages = 2;     // Blocks of keys and values in shared memory.
  int row_tiles = 1;  // Of 16 rows, for each warp.
  int parts = 1;      // The keys are shared among this many blocks, whose results a second kernel merges.

  // Of warpgroups.
  int query_stages = 1;
  int most_blocks = 0;
  bool pairs_tiles = false;
  bool takes_turns = true;
};

struct AttentionProgram {
  Attention attention;  // For one part of several, `position` is that of the first part's sums.
  AttentionSchedule schedule;
  int result_slot;
  int scratch_slot = -1;
  int first_split_slot = -1;  // The halves of the queries, keys and values, and then their scales.
  // Over the batch, and any row and key of a block: whether the block sees some keys (1) or all (2).
  Expr mask_summary;

  bool is_plain() const {
    return schedule.kind == AttentionSchedule::Kind::kPlain ||
           schedule.kind == AttentionSchedule::Kind::kRepair;
  }
  int halves() const { return attention.is_split() ? 2 : 1; }
  int own_columns() const;  // Of a plain schedule's thread.
  int threads() const;
  int padded_depth() const;
  int padded_columns() const;
  int shared_bytes() const;
  Expr blocks() const;
};

// A part stores its sums, and then its largest score and its total.
inline constexpr int kStatisticsOfPart = 2;

}  // namespace fusewright
