#pragma once

// Takes an attention's score apart, so that a kernel can skip the keys that it hides.

#include "ir/attention.h"

namespace fusewright {

// The score is `is_seen ? unscaled * scale : -infinity`.
struct ScoreParts {
  Expr is_seen;
  Expr unscaled;
  double scale = 1;  // Positive.

  explicit ScoreParts(Expr score);
};

// What holds of a condition throughout a box of rows and keys, from interval arithmetic on the box's corners.
// With the causal `key <= row`, `may_hold` is `first_key <= last_row` and `must_hold` is `last_key <=
// first_row`.
struct BoxTruth {
  Expr first_row;
  Expr last_row;
  Expr first_key;
  Expr last_key;
  Expr may_hold;
  Expr must_hold;

  BoxTruth(const AttentionForm& form, Expr condition);
};

}  // namespace fusewright
