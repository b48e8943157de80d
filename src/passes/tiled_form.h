#pragma once

// Sees a sum of products as work for tensor cores. Each dimension of the result is a row, which only the left
// factor varies with, a column, which only the right one does, or a batch.
//
// A convolution's pixels are rows. Along a dimension that a window slides over, the left factor at one tap is
// the left factor at another, some rows further on, and so one copy of it on chip serves them all. For
//
//   y[o] = sum over k < 3 of x[2 * o + k] * w[k]
//
// there are two planes, x[2 * o] and x[2 * o + 1], and tap 2 is the first of them shifted by one. A strided
// transposed convolution has several phases, o = phases * row + phase, each with taps of its own. All this is
// found by comparing expressions, so it holds whatever has been inlined into the factors.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "passes/contraction.h"

namespace fusewright {

struct SlidingWindow {
  struct Tap {
    int phase = 0;
    int step = 0;  // Along the reduced axis.
    int plane = 0;
    int shift = 0;
  };

  int reduced_dimension = 0;
  int phases = 1;
  std::vector<Tap> taps;    // Those that are not zero everywhere.
  std::vector<Tap> planes;  // The tap of each that has no shift.

  int reach() const;  // The largest shift.
  std::vector<Tap> taps_of(int phase) const;
};

struct TiledDimension {
  Expr batches = 1;  // The extent is batches * columns, or else at most rows * phases.
  Expr columns = 1;
  Expr rows = 1;
  std::optional<SlidingWindow> window;

  bool is_row() const { return window || rows != 1; }
  int phases() const { return window ? window->phases : 1; }
};

enum class Arithmetic {
  kNarrow,  // The factors are of the operands' type, or the model rounds them to it.
  kTf32,
  kScaled,  // In place of TF32, a factor is scaled into float16, which has the same digits and twice the
            // rate.
  kSplit,   // A float32 factor is scaled, and becomes the sum of two in float16 or TF32.
};

struct TiledForm {
  Shape shape;
  Shape reduced;
  Expr left;  // Both are over the node's axes, and their reads are unguarded.
  Expr right;
  std::vector<TiledDimension> dimensions;
  Arithmetic arithmetic = Arithmetic::kNarrow;
  DType operand_type = DType::kF32;     // Where it is unsigned, the right factor is still signed.
  bool columns_are_neighbours = false;  // In the result's memory, as a matmul's are.
  // The left factor as quantised weights, whose n is a row. They are decoded on their way into the tensor
  // cores.
  std::optional<Contraction> coded;

  bool can_pair_columns() const {
    return columns_are_neighbours && arithmetic == Arithmetic::kNarrow && reduced.size() == 1;
  }
  std::vector<Expr*> expressions();
  Expr count(Expr TiledDimension::* role) const;
  std::string describe() const;
  // The place of an element of the result if its columns were its last dimension, and the inverse of that.
  Expr with_columns_last(Expr place) const;
  Expr from_columns_last(Expr place) const;
  // A factor as the tensor cores see it, unless it is split.
  Expr rounded(Expr factor) const;
  Expr as_operand(Expr factor) const;  // Even if it is.
};

// Sets the arithmetic and the operands' type from the factors. False if tensor cores would lose accuracy.
bool choose_arithmetic(TiledForm& form, const Node& node, bool may_split);

using TiledFinder = std::function<std::optional<TiledForm>(const Node&)>;

// Nothing unless both factors are reused often enough, and the tensor cores can keep the node's accuracy.
std::optional<TiledForm> find_tiled_form(const Graph& graph, const Node& node, bool may_split,
                                         bool has_float8);

// Makes a 16-bit matmul's weights its left factor, if they are quantised. See find_contraction().
void use_coded_weights(TiledForm& form, const Graph& graph, const Node& node, const std::vector<bool>& fixed,
                       bool keeps_roundings);

}  // namespace fusewright
