#pragma once

// ONNX computes shapes with ordinary operators on small tensors. This works out such a tensor's elements from
// the nodes that make it, as constants or as formulas in the graph's symbols, so that those operators need no
// second definition.

#include <functional>
#include <map>
#include <optional>

#include "import/ops/builder.h"

namespace fusewright::onnx {

class Folder {
 public:
  // Gives an input's value, or null if it is not to be relied on.
  using InputValues = std::function<const std::string*(ValueId input)>;

  explicit Folder(const Graph& graph) : graph_(graph) {}

  // Nothing if they depend on the data, or take over `effort` steps to find.
  std::optional<std::vector<Expr>> elements(ValueId value, int64_t effort,
                                            const InputValues& inputs = nullptr);

 private:
  Expr element(ValueId value, int64_t offset, int depth);
  Expr computed(const Node& node, size_t result, int64_t offset, int depth);

  const Graph& graph_;
  std::vector<int> producers_;
  size_t nodes_seen_ = 0;
  std::map<std::pair<ValueId, int64_t>, Expr> known_;
  int64_t effort_left_ = 0;
  InputValues inputs_;
};

Expr element_of(DType dtype, std::string_view bytes, int64_t offset);

// A value with these elements, which kernels hold in their own text.
ValueId literal(Builder& builder, const Shape& shape, DType dtype, const std::vector<Expr>& elements);

// An integer as a size. Throws Unsupported unless it is a formula that a plan can hold.
Expr size_from_integer(Expr value);

}  // namespace fusewright::onnx
