#pragma once

// A model as immutable values and the few kinds of node that make them. Views, padding, concatenation and
// gathers are subscripts inside a Map; a matmul or convolution is a Reduce that sums a product.
//
//   total: float32[4] = reduce sum over [8] of x[i0, i1] * x[i0, i1]
//   y: float32[4, 8] = map x[i0, i1] * rsqrt(total[i0])
//
// A load outside its value gives an arbitrary number and touches no memory, so a branch of a select that is
// not taken may hold one.

#include <optional>
#include <string>
#include <vector>

#include "ir/expr.h"
#include "ir/monoid.h"

namespace fusewright {

using ValueId = int;

enum class ValueKind {
  kInput,
  kWeight,    // Changes only when the user changes it.
  kState,     // A weight that the model itself writes to.
  kConstant,  // Part of the program, with its bytes in `Value::data`.
  kComputed,
};

// A box within another value, whose memory it shares.
struct Place {
  ValueId whole;
  Index start;
};

struct Value {
  std::string name;  // For weights and state, the path in the model.
  ValueKind kind = ValueKind::kComputed;
  DType dtype;
  Shape shape;
  Interval range;
  std::string data;
  bool stays_stored = false;   // It was made to be computed once, so it is never inlined.
  std::optional<Place> place;  // See passes/concatenations.h.
};

// Where a node came from in the user's model.
struct Origin {
  std::string op;     // "mm"
  std::string layer;  // "blocks.0.proj"
  std::string file;
  int line = 0;
  std::string code;

  std::string place() const;  // "model.py:12: x @ w", or "" if unknown.
  bool operator==(const Origin&) const = default;
};

// Elements of a dense value, seen through other extents and strides.
struct View {
  ValueId value;
  Shape shape;
  std::vector<Expr> strides;  // Empty for the value as it is.
  Expr offset = 0;
};

// A call of a PyTorch operator. In `arguments`, a JSON object, {"tensor": n} stands for operands[n],
// {"size": n} for sizes[n], {"float": "1.5"} for a float, and {"torch": "int8"} for that attribute of torch.
struct Call {
  std::string target;  // "aten.convolution.default"
  std::string arguments;
  std::vector<View> operands;
  std::vector<Expr> sizes;
  std::vector<int> result_positions;  // Of each of the node's results, among what the operator returns.
  bool has_effects = false;           // It may draw random numbers, so no two calls are alike.
};

// A matmul with at most this many rows is bound by the bytes of its other operand.
inline constexpr int64_t kMostSkinnyRows = 16;

// The most elements of a row that one block's registers, or one core's cache, hold.
inline constexpr int64_t kLongestRowOfOneBlock = 32768;

enum class NodeKind {
  kMap,
  kReduce,
  kScan,     // Each element combines the body's values up to its own place in one dimension.
  kScatter,  // Each step over `reduced` combines body[0] into the element whose offset is body[1].
  kCall,
  kAttention,  // With axes of its own. See ir/attention.h.
};

// Axes 0 to rank - 1 run over the results' shape, and those after them over `reduced`.
struct Node {
  NodeKind kind = NodeKind::kMap;
  std::vector<ValueId> results;
  std::vector<Expr> body;  // One per result; none for a call.
  Shape reduced;
  Monoid monoid;
  std::optional<DType> factor_type;  // Of a matmul: the type that the model holds both operands in.
  Call call;
  std::vector<Origin> origins;  // Its own last, after those of the nodes inlined into it.
  int scanned_dimension = 0;
  bool scans_backwards = false;
  bool allows_tf32 = false;       // Of a float32 sum of products: a GPU may round the factors to ten bits.
  bool summarises_tiles = false;  // Of a Reduce. See passes/summaries.h.
  bool is_in_place = false;       // Of a concatenation whose parts are stored where they belong.
  // Of a Scatter that replaces elements of this value, and so has no monoid. Steps that reach the same
  // element agree on it. See passes/overwrites.h.
  std::optional<ValueId> overwritten;
};

struct GraphOutput {
  ValueId value;
  Shape shape;                     // The value's, or a reshaping of it.
  std::optional<ValueId> updates;  // The input or state that it is written back to, if it is not returned.
};

struct SizeSymbol {
  std::string name;
  Interval range;
};

struct Graph {
  std::vector<SizeSymbol> symbols;
  std::vector<Value> values;
  std::vector<Node> nodes;  // Each after those that it reads.
  std::vector<GraphOutput> outputs;

  ValueId add_value(Value value);
  Expr load(ValueId value, Index index) const;
  const Shape& shape_of(const Node& node) const { return values[node.results[0]].shape; }
  // The value whose memory holds this one, and where an element lies in it.
  ValueId owner_of(ValueId value) const { return values[value].place ? values[value].place->whole : value; }
  Expr offset_of(ValueId value, Index index) const;
  int64_t max_bytes(ValueId value) const;
  int64_t max_evaluations(const Node& node) const;  // Of its body.
};

// Each value that the node reads, once.
std::vector<ValueId> operands_of(const Node& node);

// For each value, whether it depends on weights and constants alone.
std::vector<bool> fixed_values(const Graph& graph);

// Appends those that `origins` lacks.
void merge_origins(std::vector<Origin>& origins, const std::vector<Origin>& more);

}  // namespace fusewright
