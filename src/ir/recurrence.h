#pragma once

// The time loop of a recurrent layer. To the passes it is a call, but the compiler makes its kernel. With D
// directions, T steps, B rows, G gates and H units, its operands are dense and in the compute type:
//
//   from_input  [T, B, D, G, H]                what the input adds to each gate, with its bias
//   weights     [D, ceil(H / P), H, G, P]      by unit, then by the unit that it reads; P is `panel`
//   bias        [D, G, H]
//   first_state [S, D, B, H]                   the hidden values, and for an LSTM then the cells
//
// Its results are each step's hidden values [T, B, D, H], and the last state. The second direction runs
// backwards.

#include <algorithm>
#include <functional>

#include "ir/graph.h"

namespace fusewright {

enum class Cell { kTanh, kRelu, kGru, kLstm };

struct Recurrence {
  Cell cell;
  DType dtype;  // Of the results.
  Expr steps;
  Expr rows;
  int64_t directions;
  int64_t width;
  int64_t panel;

  int gates() const { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }
  int states() const { return cell == Cell::kLstm ? 2 : 1; }
  int64_t multiplications_per_step() const { return rows->range.high * directions * gates() * width * width; }
};

// What an importer needs to know of a target's kernels for these loops.
struct LoopKernels {
  int panel_bytes = 0;
  int64_t widest = 0;
  std::function<bool(const Recurrence&)> outruns_library;

  int64_t panel_for(DType dtype) const { return std::max(panel_bytes / size_of(compute_type(dtype)), 1); }
};

Call call_of(const Recurrence& recurrence, std::vector<View> operands);
bool is_recurrence(const Node& node);
Recurrence recurrence_of(const Graph& graph, const Node& node);

// One unit's next state, from what the input and the hidden values add to each gate, in PyTorch's order.
std::vector<Expr> next_state(Cell cell, const std::vector<Expr>& from_input,
                             const std::vector<Expr>& from_hidden, const std::vector<Expr>& state);

}  // namespace fusewright
