#include "ir/interpreter.h"

#include <functional>
#include <numeric>

#include "base/error.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

class Interpreter {
 public:
  Interpreter(const Graph& graph, std::map<ValueId, Elements> given, const std::vector<int64_t>& sizes)
      : graph_(graph), sizes_(sizes), elements_(std::move(given)) {
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      const Value& value = graph.values[id];
      extents_.push_back(concrete(value.shape));
      if (value.kind == ValueKind::kConstant) elements_[id] = decode_elements(value.dtype, value.data);
    }
  }

  void run(const Node& node) {
    FUSEWRIGHT_CHECK(node.kind != NodeKind::kCall, "the interpreter cannot call {}", node.call.target);
    const std::vector<int64_t> extents = concrete(concatenated(graph_.shape_of(node), node.reduced));
    const int64_t steps = count_of(concrete(node.reduced));
    Evaluator body(node.body);
    Evaluator combine(node.monoid.combine);
    position_.assign(extents.size(), 0);
    for (const ValueId result : node.results) elements_[result] = {};
    for (int64_t left = count_of(extents_[node.results[0]]); left > 0; --left) {
      std::vector<Scalar> state;
      for (const Expr identity : node.monoid.identity) state.push_back(value_of_constant(identity));
      for (int64_t step = 0; step < steps; ++step, advance(extents)) {
        body.run(std::bind_front(&Interpreter::leaf, this));
        for (const Expr expr : node.body) state.push_back(body[expr]);
        if (node.kind == NodeKind::kMap) continue;
        combine.run([&](Expr operand, auto) { return state[operand->payload]; });
        state.clear();
        for (const Expr expr : node.monoid.combine) state.push_back(combine[expr]);
      }
      for (size_t each = 0; each < state.size(); ++each) elements_[node.results[each]].push_back(state[each]);
    }
  }

  const Elements& elements_of(ValueId value) const { return elements_.at(value); }

 private:
  static int64_t count_of(const std::vector<int64_t>& extents) {
    return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
  }

  std::vector<int64_t> concrete(const Shape& shape) const {
    Evaluator evaluator(shape);
    evaluator.run(std::bind_front(&Interpreter::leaf, this));
    std::vector<int64_t> extents;
    for (const Expr extent : shape) extents.push_back(evaluator[extent].integer);
    return extents;
  }

  void advance(const std::vector<int64_t>& extents) {
    for (size_t dimension = extents.size(); dimension-- > 0;) {
      if (++position_[dimension] < extents[dimension]) return;
      position_[dimension] = 0;
    }
  }

  Scalar leaf(Expr expr, std::span<const Scalar> subscripts) const {
    if (expr.is(Op::kAxis)) return {.integer = position_[expr->payload]};
    if (expr.is(Op::kSymbol)) return {.integer = sizes_.at(expr->payload)};
    int64_t offset = 0;
    for (size_t dimension = 0; dimension < subscripts.size(); ++dimension) {
      const int64_t extent = extents_[expr->payload][dimension];
      if (subscripts[dimension].integer < 0 || subscripts[dimension].integer >= extent) return {};
      offset = offset * extent + subscripts[dimension].integer;
    }
    return elements_.at(static_cast<ValueId>(expr->payload)).at(offset);
  }

  const Graph& graph_;
  const std::vector<int64_t>& sizes_;
  std::map<ValueId, Elements> elements_;
  std::vector<std::vector<int64_t>> extents_;
  std::vector<int64_t> position_;
};

}  // namespace

Elements decode_elements(DType dtype, std::string_view bytes) {
  Elements elements(bytes.size() / size_of(dtype));
  for (int64_t index = 0; index < std::ssize(elements); ++index) {
    elements[index] = is_float(dtype) ? Scalar{.real = read_as_double(dtype, bytes.data(), index)}
                                      : Scalar{.integer = read_as_integer(dtype, bytes.data(), index)};
  }
  return elements;
}

std::vector<Elements> interpret(const Graph& graph, std::map<ValueId, Elements> given,
                                const std::vector<int64_t>& sizes) {
  Interpreter interpreter(graph, std::move(given), sizes);
  for (const Node& node : graph.nodes) interpreter.run(node);
  std::vector<Elements> outputs;
  outputs.reserve(graph.outputs.size());
  for (const GraphOutput& output : graph.outputs) outputs.push_back(interpreter.elements_of(output.value));
  return outputs;
}

}  // namespace fusewright
