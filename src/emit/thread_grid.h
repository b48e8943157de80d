#pragma once

#include "ir/expr.h"
#include "ir/interval.h"

namespace fusewright {

inline int extent_of(Expr counter) { return static_cast<int>(counter->range.high) + 1; }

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

}  // namespace fusewright
