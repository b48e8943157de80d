#include "ir/printer.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/text.h"
#include "ir/attention.h"
#include "ir/evaluate.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

std::string function_name(Expr expr) {
  switch (expr->op) {
    case Op::kMath:
      return std::string(math_functions()[expr->payload].name);
    case Op::kCast:
      return std::string(name_of(expr->dtype));
    case Op::kRound:
      return fmt::format("round_{}", name_of(expr->stored));
    case Op::kToBits:
      return fmt::format("{}_as_{}", name_of(expr->stored), name_of(expr->dtype));
    case Op::kFromBits:
      return fmt::format("as_{}", name_of(expr->stored));
    default:
      static const std::unordered_map<Op, std::string> names = {
          {Op::kRem, "rem"},     {Op::kMin, "min"}, {Op::kMax, "max"},       {Op::kPow, "pow"},
          {Op::kAtan2, "atan2"}, {Op::kNot, "not"}, {Op::kNegate, "negate"}, {Op::kSelect, "select"}};
      return names.at(expr->op);
  }
}

std::string declaration(const Graph& graph, ValueId id) {
  const Value& value = graph.values[id];
  return fmt::format("{}: {}{}", value.name, name_of(value.dtype), to_string(value.shape));
}

std::string print_graph_node(const Graph& graph, const Node& node) {
  const auto name = [&](int64_t value) { return graph.values[value].name; };
  std::string definitions;
  std::string text = join(ExprPrinter(name).print(node.body, definitions), ", ");
  if (node.kind == NodeKind::kMap) text = "map " + text;
  if (node.kind == NodeKind::kReduce) {
    text = fmt::format("reduce {} over {} of {}", node.monoid.name, to_string(node.reduced), text);
  }
  if (node.kind == NodeKind::kScan) {
    text = fmt::format("scan {} {} i{} of {}", node.monoid.name, node.scans_backwards ? "down" : "up",
                       node.scanned_dimension, text);
  }
  if (node.kind == NodeKind::kScatter) {
    const std::string how = node.overwritten ? "onto " + name(*node.overwritten) : node.monoid.name;
    text = fmt::format("scatter {} over {} of {}", how, to_string(node.reduced), text);
  }
  if (node.kind == NodeKind::kAttention) text = fmt::format("{}: {}", Attention::of(node).describe(), text);
  if (node.kind == NodeKind::kCall) {
    text = fmt::format("call {}({})", node.call.target, join(operands_of(node), ", ", name));
  }
  const std::string results =
      join(node.results, ", ", [&](ValueId value) { return declaration(graph, value); });
  return fmt::format("{} = {}\n{}", results, text, indent(definitions, "  where "));
}

}  // namespace

std::string_view operator_text(Op op) {
  static const std::unordered_map<Op, std::string_view> texts = {
      {Op::kAdd, "+"},  {Op::kSub, "-"},        {Op::kMul, "*"},         {Op::kDiv, "/"},
      {Op::kAnd, "&"},  {Op::kOr, "|"},         {Op::kXor, "^"},         {Op::kShiftLeft, "<<"},
      {Op::kLess, "<"}, {Op::kLessEqual, "<="}, {Op::kShiftRight, ">>"}, {Op::kEqual, "=="}};
  const auto found = texts.find(op);
  return found != texts.end() ? found->second : "";
}

std::string sum_text(Expr sum, const std::vector<std::string>& operands) {
  std::vector<size_t> order(operands.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t term) { return sum->coefficients[term]; });
  std::string text;
  const auto append = [&](int64_t number, const std::string& term) {
    text += (text.empty() ? (number < 0 ? "-" : "") : (number < 0 ? " - " : " + ")) + term;
  };
  for (const size_t term : order) {
    const int64_t times = std::abs(sum->coefficients[term]);
    append(sum->coefficients[term],
           times == 1 ? operands[term] : fmt::format("{} * {}", operands[term], times));
  }
  if (sum->payload != 0) append(sum->payload, std::to_string(std::abs(sum->payload)));
  return text;
}

std::string ExprPrinter::print_node(Expr expr, const std::vector<std::string>& inputs) const {
  switch (expr->op) {
    case Op::kConstant:
      return is_float(expr->dtype) ? fmt::format("{}", expr.as_double()) : std::to_string(expr->payload);
    case Op::kUndefined:
      return "undefined";
    case Op::kAxis:
    case Op::kSymbol:
    case Op::kVariable:
      return fmt::format("{}{}", expr.is(Op::kAxis) ? 'i' : expr.is(Op::kSymbol) ? 's' : 'v', expr->payload);
    case Op::kLoad:
    case Op::kRead: {
      const std::string name = name_of_ ? name_of_(expr->payload) : fmt::format("%{}", expr->payload);
      if (expr.is(Op::kLoad)) return fmt::format("{}[{}]", name, join(inputs, ", "));
      return fmt::format("{}[{}{}]", name, inputs[0], expr[1].is_constant(1) ? "" : " if " + inputs[1]);
    }
    case Op::kSum:
      return "(" + sum_text(expr, inputs) + ")";
    default:
      const std::string_view text = expr.is(Op::kFloorDiv) ? "//"
                                    : expr.is(Op::kMod)    ? "%"
                                                           : operator_text(expr->op);
      if (!text.empty()) return fmt::format("({} {} {})", inputs[0], text, inputs[1]);
      return fmt::format("{}({})", function_name(expr), join(inputs, ", "));
  }
}

std::vector<std::string> ExprPrinter::print(std::span<const Expr> roots, std::string& definitions) const {
  constexpr size_t kWorthNaming = 24;
  const std::vector<Expr> order = post_order(roots);
  std::unordered_map<Expr, int> uses;
  for (const Expr expr : order) {
    for (const Expr input : inputs_of(expr)) ++uses[input];
  }
  std::unordered_map<Expr, std::string> texts;
  int named = 0;
  for (const Expr expr : order) {
    std::vector<std::string> inputs;
    for (const Expr input : inputs_of(expr)) inputs.push_back(texts[input]);
    std::string text = print_node(expr, inputs);
    if (uses[expr] > 1 && text.size() > kWorthNaming) {
      definitions += fmt::format("t{} = {}\n", named, text);
      text = fmt::format("t{}", named++);
    }
    texts[expr] = std::move(text);
  }
  std::vector<std::string> results;
  for (const Expr root : roots) results.push_back(texts[root]);
  return results;
}

std::string to_string(Expr expr) {
  std::string definitions;
  const std::string text = ExprPrinter().print({&expr, 1}, definitions)[0];
  return definitions.empty() ? text : text + "\n" + indent(definitions, "  where ");
}

std::string to_string(const Shape& shape) {
  return "[" + join(shape, ", ", [](Expr extent) { return to_string(extent); }) + "]";
}

std::string to_string(const Graph& graph) {
  static constexpr const char* kKindNames[] = {"input", "weight", "state", "constant"};
  std::string text;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const ValueKind kind = graph.values[id].kind;
    if (kind != ValueKind::kComputed)
      text += fmt::format("{} {}\n", kKindNames[static_cast<int>(kind)], declaration(graph, id));
  }
  for (const Node& node : graph.nodes) text += print_graph_node(graph, node);
  for (const GraphOutput& output : graph.outputs) {
    const std::string& name = graph.values[output.value].name;
    text += output.updates ? fmt::format("update {} with {}\n", graph.values[*output.updates].name, name)
                           : fmt::format("return {}\n", name);
  }
  return text;
}

}  // namespace fusewright
