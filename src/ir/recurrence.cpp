#include "ir/recurrence.h"

#include <algorithm>
#include <array>

#include "ir/arithmetic.h"

namespace fusewright {
namespace {

constexpr std::array<std::string_view, 4> kLoopTargets = {
    "fusewright.tanh_loop.default", "fusewright.relu_loop.default", "fusewright.gru_loop.default",
    "fusewright.lstm_loop.default"};

}  // namespace

Call call_of(const Recurrence& recurrence, std::vector<View> operands) {
  return {.target = std::string(kLoopTargets[static_cast<int>(recurrence.cell)]),
          .arguments = "{}",
          .operands = std::move(operands),
          .result_positions = {0, 1}};
}

bool is_recurrence(const Node& node) { return std::ranges::count(kLoopTargets, node.call.target) > 0; }

Recurrence recurrence_of(const Graph& graph, const Node& node) {
  const Shape& given = node.call.operands[0].shape;
  return {static_cast<Cell>(std::ranges::find(kLoopTargets, node.call.target) - kLoopTargets.begin()),
          graph.values[node.results[0]].dtype,
          given[0],
          given[1],
          given[2]->payload,
          given[4]->payload,
          node.call.operands[1].shape.back()->payload};
}

std::vector<Expr> next_state(Cell cell, const std::vector<Expr>& from_input,
                             const std::vector<Expr>& from_hidden, const std::vector<Expr>& state) {
  const auto sum = [&](int gate) { return from_input[gate] + from_hidden[gate]; };
  const auto opening = [&](int gate) { return 1 / (1 + math("exp", -sum(gate))); };
  if (cell == Cell::kLstm) {
    const Expr remembered = opening(1) * state[1] + opening(0) * math("tanh", sum(2));
    return {opening(3) * math("tanh", remembered), remembered};
  }
  if (cell == Cell::kGru) {
    const Expr fresh = math("tanh", from_input[2] + opening(0) * from_hidden[2]);
    return {fresh + opening(1) * (state[0] - fresh)};
  }
  return {cell == Cell::kTanh ? math("tanh", sum(0)) : maximum(sum(0), 0)};
}

}  // namespace fusewright
