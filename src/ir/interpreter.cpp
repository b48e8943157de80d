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
    FUSEWRIGHT_CHECK(node.kind != NodeKind::kAttention, "the interpreter cannot run a fused attention");
    const std::vector<int64_t>& shape = extents_[node.results[0]];
    const bool scatters = node.kind == NodeKind::kScatter;
    const bool combines = node.kind != NodeKind::kMap && !node.overwritten;
    const std::vector<int64_t> extents =
        concatenated(scatters ? std::vector<int64_t>(shape.size(), 1) : shape, concrete(node.reduced));
    for (size_t each = 0; each < node.results.size(); ++each) {
      const Scalar start = combines ? value_of_constant(node.monoid.identity[each]) : Scalar{};
      elements_[node.results[each]] =
          node.overwritten ? elements_.at(*node.overwritten) : Elements(count_of(shape), start);
    }
    const int64_t steps = count_of(concrete(node.reduced));
    Evaluator body(node.body);
    Evaluator combine(node.monoid.combine);
    position_.assign(extents.size(), 0);
    for (int64_t visit = 0; visit < count_of(extents); ++visit, advance(extents)) {
      body.run(std::bind_front(&Interpreter::leaf, this));
      const int64_t place = scatters ? body[node.body[1]].integer : visit / steps;
      if (combines) {
        combine_into(node, combine, place, [&](size_t each) { return body[node.body[each]]; });
      } else {
        elements_[node.results[0]].at(place) = body[node.body[0]];
      }
    }
    if (node.kind == NodeKind::kScan) accumulate_along_dimension(node, combine);
  }

  const Elements& elements_of(ValueId value) const { return elements_.at(value); }

 private:
  static int64_t count_of(const std::vector<int64_t>& extents) {
    return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
  }

  void combine_into(const Node& node, Evaluator& combine, int64_t place,
                    const std::function<Scalar(size_t)>& operand) {
    const size_t width = node.results.size();
    combine.run([&](Expr side, auto) {
      return side->payload < width ? elements_[node.results[side->payload]].at(place)
                                   : operand(side->payload - width);
    });
    for (size_t each = 0; each < width; ++each)
      elements_[node.results[each]][place] = combine[node.monoid.combine[each]];
  }

  void accumulate_along_dimension(const Node& node, Evaluator& combine) {
    const std::vector<int64_t>& shape = extents_[node.results[0]];
    const int64_t stride = count_of({shape.begin() + node.scanned_dimension + 1, shape.end()});
    for (int64_t visit = 0; visit < count_of(shape); ++visit) {
      if (visit / stride % shape[node.scanned_dimension] == 0) continue;
      const int64_t place = node.scans_backwards ? count_of(shape) - 1 - visit : visit;
      const int64_t before = node.scans_backwards ? place + stride : place - stride;
      combine_into(node, combine, place, [&](size_t each) { return elements_[node.results[each]][before]; });
    }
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
