#pragma once

// Finds, by what it computes, a matmul of a few rows with narrow weights:
//
//   sum over k of activation(m, k) * weight(k, n),   weight = scale * (value(code) + offset) + bias
//
// where scale, offset and bias are constant along groups of k. How the model spelled its unpacking no longer
// matters then: `code` is evaluated once, when the weights are prepared.

#include <optional>
#include <string>

#include "ir/graph.h"

namespace fusewright {

enum class Coding {
  kLinear,  // value(code) is the code.
  kTable,   // value(code) is looked up.
  kFloat,   // The code is a 16-bit float's encoding.
};

struct Contraction {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  // The 16-bit type that the model multiplies in, or float32 if the products must keep that accuracy.
  DType factor_type;
  Expr position;  // Of the result for (m, n), among the results in row-major order.
  Expr activation;

  Coding coding;
  int bits;
  Expr code;   // An int32 in [0, 2^bits).
  Expr table;  // Over entry().
  int64_t group;
  Expr scale;
  Expr offset;
  Expr bias;
  bool dropped_a_rounding = false;  // Of the weight to `factor_type`.

  Expr m() const;
  Expr n() const;
  Expr k() const;
  Expr entry() const;

  std::vector<Expr*> expressions() { return {&position, &activation, &code, &table, &scale, &offset, &bias}; }
  std::string describe() const;
};

// `fixed` says which values depend on weights alone. Unless `keeps_roundings`, a cast of the weight to the
// matmul's own type may be dropped, which only brings the result nearer to the exact one.
std::optional<Contraction> find_contraction(const Graph& graph, const Node& node,
                                            const std::vector<bool>& fixed, bool keeps_roundings,
                                            int64_t most_rows = kMostSkinnyRows);

}  // namespace fusewright
