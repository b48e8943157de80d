// RNN, GRU and LSTM. Each layer projects the inputs of all its steps at once, and then loops over them.

#include <algorithm>

#include "import/aten/aten_node.h"
#include "import/ops/movement.h"

namespace fusewright {
namespace {

class RecurrentStack {
 public:
  RecurrentStack(AtenNode& node, Cell cell)
      : node_(node),
        builder_(node.builder),
        wide_(compute_type(node.dtype())),
        parameters_(node.tensors("params")),
        layers_(node.integer("num_layers")),
        has_biases_(node.flag("has_biases")),
        first_state_(cell == Cell::kLstm ? node.tensors("hx")
                                         : std::vector{std::optional(node.tensor("hx"))}),
        sequence_(by_steps(node.tensor("input"))),
        loop_{cell,
              node.dtype(),
              builder_.shape(sequence_)[0],
              builder_.shape(sequence_)[1],
              node.flag("bidirectional") ? 2 : 1,
              known_size(builder_.shape(*first_state_.back()).back()),
              node.options.loops ? std::max(node.options.loops->panel_bytes / size_of(wide_), 1) : 1},
        per_direction_(std::ssize(parameters_) / (layers_ * loop_.directions)) {
    const bool is_training = node.flag("train");
    if (node.number("dropout") != 0 && is_training && layers_ > 1)
      throw Unsupported("it drops values out between its layers");
  }

  std::vector<ValueId> run() {
    const std::optional<LoopKernels>& kernels = node_.options.loops;
    const bool has_kernel = kernels && !projects() && loop_.width <= kernels->widest && loop_.rows != 0;
    if (node_.may_call_library && !(has_kernel && kernels->outruns_library(loop_))) throw LeftToLibrary();
    std::vector<std::vector<ValueId>> last_states(loop_.states());
    for (layer_ = 0; layer_ < layers_; ++layer_) {
      const ValueId from_input = projected_inputs();
      sequence_ = has_kernel ? looped(from_input, last_states) : unrolled(from_input, last_states);
    }
    std::vector results = {by_steps(sequence_)};
    for (const std::vector<ValueId>& parts : last_states)
      results.push_back(joined(builder_, parts, 0, node_.shape(results.size()), node_.dtype()));
    return results;
  }

 private:
  enum Parameter { kInputWeights, kHiddenWeights, kInputBias, kHiddenBias };

  bool projects() const { return per_direction_ % 2 == 1; }

  ValueId by_steps(ValueId value) const {
    return node_.flag("batch_first") ? permuted(builder_, value, {1, 0, 2}) : value;
  }

  ValueId parameter(int64_t direction, int64_t which) const {
    return *parameters_.at((layer_ * loop_.directions + direction) * per_direction_ + which);
  }

  Expr parameter_at(Parameter which, Expr direction, const Index& index) const {
    if (which >= kInputBias && !has_biases_) return real(0, wide_);
    const auto of = [&](int64_t each) { return builder_.at(parameter(each, which), index); };
    return loop_.directions == 1 ? of(0) : select(equal(direction, 0), of(0), of(1));
  }

  // Each row of `left` times each row of `right`.
  ValueId times_rows_of(ValueId left, ValueId right, DType factor_type) const {
    return builder_.contract({builder_.shape(left)[0], builder_.shape(right)[0]}, builder_.shape(left)[1],
                             factor_type, [&](const Index& index, Expr k) {
                               return builder_.at(left, {index[0], k}) * builder_.at(right, {index[1], k});
                             });
  }

  ValueId projected_inputs() const {
    const Expr depth = builder_.shape(sequence_)[2];
    const int64_t outputs = loop_.gates() * loop_.width;
    const ValueId weights =
        builder_.map({loop_.directions * outputs, depth}, node_.dtype(), [&](const Index& index) {
          return parameter_at(kInputWeights, index[0] / outputs, {index[0] % outputs, index[1]});
        });
    const ValueId sums = times_rows_of(reshaped(builder_, sequence_, {loop_.steps * loop_.rows, depth}),
                                       weights, node_.dtype());
    const Shape shape = {loop_.steps, loop_.rows, loop_.directions, loop_.gates(), loop_.width};
    return builder_.map(shape, wide_, [&](const Index& index) {
      const Expr output = index[3] * loop_.width + index[4];
      return builder_.at(sums, {index[0] * loop_.rows + index[1], index[2] * outputs + output}) +
             parameter_at(kInputBias, index[2], {output});
    });
  }

  ValueId looped(ValueId from_input, std::vector<std::vector<ValueId>>& last_states) const {
    const int64_t width = loop_.width;
    const Shape panels = {loop_.directions, ceil_div(width, loop_.panel), width, loop_.gates(), loop_.panel};
    const ValueId weights = builder_.map(panels, wide_, [&](const Index& index) {
      const Expr unit = index[1] * loop_.panel + index[4];
      return select(less(unit, width),
                    parameter_at(kHiddenWeights, index[0], {index[3] * width + unit, index[2]}), 0);
    });
    const ValueId bias =
        builder_.map({loop_.directions, loop_.gates(), width}, wide_, [&](const Index& index) {
          return parameter_at(kHiddenBias, index[0], {index[1] * width + index[2]});
        });
    const Shape state_shape = {loop_.states(), loop_.directions, loop_.rows, width};
    const ValueId state = builder_.map(state_shape, wide_, [&](const Index& index) {
      const Index place = {layer_ * loop_.directions + index[1], index[2], index[3]};
      return select(equal(index[0], 0), builder_.at(*first_state_[0], place),
                    builder_.at(*first_state_.back(), place));
    });
    std::vector<View> operands;
    for (const ValueId operand : {from_input, weights, bias, state})
      operands.push_back({operand, builder_.shape(operand)});
    const std::vector<ValueId> results =
        builder_.call(call_of(loop_, std::move(operands)),
                      {{.dtype = loop_.dtype, .shape = {loop_.steps, loop_.rows, loop_.directions * width}},
                       {.dtype = loop_.dtype, .shape = state_shape}});
    for (int part = 0; part < loop_.states(); ++part) {
      last_states[part].push_back(reindexed(builder_, results[1], {loop_.directions, loop_.rows, width},
                                            [&](const Index& index) { return concatenated({part}, index); }));
    }
    return results[0];
  }

  std::vector<ValueId> stepped(const std::vector<ValueId>& state, ValueId from_input, int64_t direction,
                               int64_t step) const {
    const ValueId sums = times_rows_of(state[0], parameter(direction, kHiddenWeights), wide_);
    const auto next_at = [&](const Index& index) {
      std::vector<Expr> inputs, hidden, own;
      for (int gate = 0; gate < loop_.gates(); ++gate) {
        const Expr output = gate * loop_.width + index[1];
        inputs.push_back(builder_.at(from_input, {step, index[0], direction, gate, index[1]}));
        hidden.push_back(builder_.at(sums, {index[0], output}) +
                         parameter_at(kHiddenBias, direction, {output}));
      }
      for (const ValueId part : state) own.push_back(builder_.at(part, index));
      return next_state(loop_.cell, inputs, hidden, own);
    };
    std::vector<ValueId> next;
    for (size_t part = 0; part < state.size(); ++part) {
      next.push_back(builder_.map({loop_.rows, loop_.width}, wide_,
                                  [&](const Index& index) { return next_at(index)[part]; }));
    }
    if (projects()) next[0] = times_rows_of(next[0], parameter(direction, per_direction_ - 1), wide_);
    return next;
  }

  ValueId unrolled(ValueId from_input, std::vector<std::vector<ValueId>>& last_states) const {
    const int64_t steps = known_size(loop_.steps);
    const Expr width = builder_.shape(*first_state_[0]).back();
    const auto as_slice = [&](ValueId value) {
      return reshaped(builder_, value, concatenated({1}, builder_.shape(value)));
    };
    std::vector<ValueId> directions;
    for (int64_t direction = 0; direction < loop_.directions; ++direction) {
      std::vector<ValueId> state;
      for (const std::optional<ValueId>& given : first_state_) {
        state.push_back(
            builder_.map({loop_.rows, builder_.shape(*given).back()}, wide_, [&](const Index& index) {
              return builder_.at(*given, concatenated({layer_ * loop_.directions + direction}, index));
            }));
      }
      std::vector<ValueId> outputs(steps);
      for (int64_t done = 0; done < steps; ++done) {
        const int64_t step = direction == 0 ? done : steps - 1 - done;
        state = stepped(state, from_input, direction, step);
        outputs[step] = as_slice(state[0]);
      }
      for (size_t part = 0; part < state.size(); ++part) last_states[part].push_back(as_slice(state[part]));
      directions.push_back(joined(builder_, outputs, 0, {steps, loop_.rows, width}, loop_.dtype));
    }
    return joined(builder_, directions, 2, {steps, loop_.rows, loop_.directions * width}, loop_.dtype);
  }

  AtenNode& node_;
  Builder& builder_;
  const DType wide_;
  const std::vector<std::optional<ValueId>> parameters_;
  const int64_t layers_;
  const bool has_biases_;
  const std::vector<std::optional<ValueId>> first_state_;
  ValueId sequence_;  // What the next layer reads, by steps.
  const Recurrence loop_;
  const int64_t per_direction_;  // Parameters.
  int64_t layer_ = 0;
};

}  // namespace

void add_recurrent_lowerings(Lowerings& table) {
  for (const auto& [name, cell] :
       {std::pair("rnn_tanh.input", Cell::kTanh), std::pair("rnn_relu.input", Cell::kRelu),
        std::pair("gru.input", Cell::kGru), std::pair("lstm.input", Cell::kLstm)}) {
    table[name] = [kind = cell](AtenNode& node) { return RecurrentStack(node, kind).run(); };
  }
}

}  // namespace fusewright
