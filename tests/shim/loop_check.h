#pragma once

// Checks a recurrent layer's kernel against the same loop, done one element at a time in float64.

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <random>

#include "emit/loop_kernel.h"
#include "emit/plan_builder.h"
#include "ir/shape.h"
#include "runtime/executor.h"

namespace fusewright {

class LoopCheck {
 public:
  LoopCheck(const Graph& graph, const Node& node, const Target& target, std::vector<int64_t> sizes)
      : plan(PlanBuilder("sm_90a", graph.symbols).plan()),
        loop_(recurrence_of(graph, node)),
        schedule_(loop_schedule(loop_, target)),
        positions_(node.call.result_positions),
        sizes_(std::move(sizes)) {
    std::mt19937 random(1);
    std::vector<ValueId> values;
    for (const View& view : node.call.operands) values.push_back(view.value);
    std::vector<int> buffers;
    for (const ValueId id : concatenated(values, node.results)) {
      const size_t place = buffers.size();
      buffers.push_back(static_cast<int>(place));
      Buffer& buffer = plan.buffers.emplace_back(
          Buffer{.dtype = graph.values[id].dtype, .shape = sizes_from(graph.values[id].shape)});
      buffer.data.assign(buffer.count(sizes_) * size_of(buffer.dtype), '\xff');
      std::normal_distribution<double> normal(0, place == kWeights ? 1 / std::sqrt(loop_.width) : 1);
      for (int64_t each = 0; place < values.size() && each < buffer.count(sizes_); ++each)
        write_double(buffer.dtype, buffer.data.data(), each, normal(random));
    }
    plan.run.push_back(add_loop_kernel(plan, graph, node, schedule_, buffers));
  }

  bool is_right(Device& device, const std::vector<std::string>& binaries) const {
    Executor executor(device, plan, binaries, {}, sizes_);
    executor.run();
    const std::array<std::vector<double>, 2> truths = expected();
    bool is_close = true;
    for (size_t result = 0; result < positions_.size(); ++result) {
      const std::vector<double>& truth = truths[positions_[result]];
      for (int64_t each = 0; each < std::ssize(truth); ++each) {
        const double found =
            read_as_double(loop_.dtype, executor.data(kResults + static_cast<int>(result)), each);
        const double allowed = epsilon_of(loop_.dtype) + 64 * epsilon_of(compute_type(loop_.dtype));
        is_close &= std::abs(found - truth[each]) <= allowed * (1 + std::abs(truth[each]));
      }
    }
    fmt::print("{}: {} for {} units\n", is_close ? "right" : "WRONG", describe(schedule_), loop_.width);
    return is_close;
  }

  Plan plan;

 private:
  enum Operand { kFromInput, kWeights, kBias, kFirstState, kResults };

  double given(Operand operand, int64_t at) const {
    return read_as_double(plan.buffers[operand].dtype, plan.buffers[operand].data.data(), at);
  }

  double next_hidden(const std::array<double, 4>& x, const std::array<double, 4>& h, double hidden,
                     double& cell) const {
    const auto gate = [&](int each) { return 1 / (1 + std::exp(-x[each] - h[each])); };
    if (loop_.cell == Cell::kTanh) return std::tanh(x[0] + h[0]);
    if (loop_.cell == Cell::kRelu) return std::max(x[0] + h[0], 0.0);
    if (loop_.cell == Cell::kGru) return (1 - gate(1)) * std::tanh(x[2] + gate(0) * h[2]) + gate(1) * hidden;
    cell = gate(1) * cell + gate(0) * std::tanh(x[2] + h[2]);
    return gate(3) * std::tanh(cell);
  }

  std::array<std::vector<double>, 2> expected() const {
    const int64_t steps = size_from(loop_.steps).evaluate(sizes_),
                  rows = size_from(loop_.rows).evaluate(sizes_);
    const int64_t width = loop_.width, gates = loop_.gates(), units = loop_.directions * rows * width;
    std::vector<double> outputs(steps * units), state(loop_.states() * units);
    for (int64_t each = 0; each < std::ssize(state); ++each) state[each] = given(kFirstState, each);
    for (int64_t done = 0; done < steps; ++done) {
      const std::vector<double> before = state;
      for (int64_t each = 0; each < units; ++each) {
        const int64_t unit = each % width, direction = each / width / rows;
        const int64_t step = direction == 0 ? done : steps - 1 - done;
        const int64_t place = (step * rows + each / width % rows) * loop_.directions + direction;
        std::array<double, 4> x{}, h{};
        for (int64_t gate = 0; gate < gates; ++gate) {
          x[gate] = given(kFromInput, (place * gates + gate) * width + unit);
          h[gate] = given(kBias, (direction * gates + gate) * width + unit);
          for (int64_t k = 0; k < width; ++k)
            h[gate] += before[each - unit + k] *
                       given(kWeights, ((direction * width + unit) * width + k) * gates + gate);
        }
        outputs[place * width + unit] = state[each] =
            next_hidden(x, h, before[each], state[(loop_.states() - 1) * units + each]);
      }
    }
    return {outputs, state};
  }

  Recurrence loop_;
  LoopSchedule schedule_;
  std::vector<int> positions_;
  std::vector<int64_t> sizes_;
};

}  // namespace fusewright
