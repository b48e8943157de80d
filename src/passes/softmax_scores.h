#pragma once

// Finds the scores that an expression is the softmax of, however the model spelled it.

#include <optional>
#include <vector>

#include "ir/attention.h"

namespace fusewright {

// Looks through a graph's Maps.
class MapReader {
 public:
  explicit MapReader(const Graph& graph);

  // The node that makes what the expression loads, or null.
  const Node* producer(Expr expr) const;
  // The element of the Map that the expression loads, or nothing.
  Expr inside(Expr expr) const;
  // The same, until it is no load of a Map.
  Expr opened(Expr expr) const;
  // With the Maps inlined that work on a matmul's results, and the others that would cost more to read than
  // to compute, as masks made from positions do.
  Expr expanded(Expr expr) const;

  const Graph& graph;

 private:
  std::vector<const Node*> producers_;
  std::vector<bool> expands_;
};

// A sum of products of two loads, as a Reduce or as a call of PyTorch's matmul.
struct Matmul {
  Index axes;  // Of its result.
  Expr step;
  Expr left;
  Expr right;
  DType factor_type;
};

std::optional<Matmul> as_matmul(const Graph& graph, const Node& node);

struct SoftmaxScores {
  Expr scores;       // Expanded.
  Expr gives_zeros;  // Over AttentionForm::total().
  bool is_rounded;   // By a cast.
};

// `key` is the axis that the softmax must run over.
std::optional<SoftmaxScores> softmax_scores(const MapReader& maps, Expr weight, Expr key);

// The same score in fewer operations, and with masks as conditions on positions wherever they can be. Its
// constant factors are multiplied out, which may change its last bit.
Expr simplified_score(Expr score, Expr key);

}  // namespace fusewright
