#pragma once

// A graph that nodes are being added to, and the questions that every rewrite asks of it.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace fusewright {

// A summand that is the product of two loads where all the conditions hold, and zero elsewhere.
struct MaskedProduct {
  std::array<Expr, 2> loads;
  std::vector<Expr> conditions;
};

// An expression as (the conditions hold ? the scales' product * load : 0) + offset.
struct AffineForm {
  Expr load;  // Of a sum of products that nothing else reads.
  std::vector<Expr> scales;
  std::vector<Expr> conditions;
  Expr offset;                  // Null if there is none.
  std::vector<Origin> origins;  // Of the Maps on the way, from the product onwards.
};

Expr product_of(Expr first, const std::vector<Expr>& others);

class AlgebraWorkbench {
 public:
  explicit AlgebraWorkbench(Graph& graph);

  Graph& graph;

  bool is_fixed(Expr expr) const;  // It depends on weights and constants alone.
  bool has_one_reader(ValueId value) const { return readers_[value] == 1; }
  const Node* producer(ValueId value) const;
  const Node& product_under(const AffineForm& form) const { return *producer(ValueId(form.load->payload)); }

  std::optional<MaskedProduct> as_product(const Node& node) const;
  // Looks through the Maps that lead to `expr` alone. The scales and the offset are computed in `dtype`.
  std::optional<AffineForm> as_affine(Expr expr, DType dtype, int depth = 0) const;

  // Adds a Map, or a Reduce over `steps`. Both lists hold the body's own axes, which are numbered afresh.
  ValueId add(Node node, const std::string& name, const Index& axes, const Index& steps = {});
  // A Map of the expression, or its sum over `steps`, along just the axes that it varies with. Gives its
  // load.
  Expr store(Expr expr, const std::string& name, const std::vector<Origin>& origins, const Index& steps = {});

  // The nodes added since the last of these calls are dropped, or handed over.
  const std::vector<Node>& added() const { return added_; }
  void discard();
  std::vector<Node> take();

 private:
  bool leads_to_a_product(Expr expr) const;
  std::optional<AffineForm> binary_as_affine(Expr expr, DType dtype, int depth) const;

  std::vector<const Node*> producers_;
  std::vector<int> readers_;
  std::vector<bool> fixed_;
  std::vector<bool> follows_a_product_;  // The value is one, or a Map of one, with a single reader.
  std::vector<Node> added_;
  size_t kept_values_;
};

// The extents of axes, among which 0 stands for an axis of extent 1.
Shape extents_of(const Index& axes);
// The axes that the expressions vary with, in order.
Index axes_in(const std::vector<Expr>& exprs);
uint64_t bits_of(const std::vector<Expr>& exprs);

}  // namespace fusewright
