// RNN, GRU and LSTM. A layer for which the target has no loop is unrolled.

#include "import/ops/recurrent.h"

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
              node.options.loops ? node.options.loops->panel_for(node.dtype()) : 1},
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
    for (layer_ = 0; layer_ < layers_; ++layer_)
      sequence_ = has_kernel ? in_one_loop(last_states) : unrolled(last_states);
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
  ValueId times_rows_of(ValueId left, ValueId right) const {
    return builder_.contract({builder_.shape(left)[0], builder_.shape(right)[0]}, builder_.shape(left)[1],
                             wide_, [&](const Index& index, Expr k) {
                               return builder_.at(left, {index[0], k}) * builder_.at(right, {index[1], k});
                             });
  }

  RecurrentLayer this_layer() const {
    const auto reader = [this](Parameter which) {
      return [this, which](const Index& index) {
        return parameter_at(which, index[0], {index.begin() + 1, index.end()});
      };
    };
    const auto first_state = [this](const Index& index) {
      const Index place = {layer_ * loop_.directions + index[1], index[2], index[3]};
      return select(equal(index[0], 0), builder_.at(*first_state_[0], place),
                    builder_.at(*first_state_.back(), place));
    };
    return {sequence_,          reader(kInputWeights), reader(kHiddenWeights),
            reader(kInputBias), reader(kHiddenBias),   first_state};
  }

  ValueId in_one_loop(std::vector<std::vector<ValueId>>& last_states) const {
    const std::vector<ValueId> results = looped(builder_, loop_, this_layer());
    for (int part = 0; part < loop_.states(); ++part) {
      last_states[part].push_back(reindexed(builder_, results[1], {loop_.directions, loop_.rows, loop_.width},
                                            [&](const Index& index) { return concatenated({part}, index); }));
    }
    return results[0];
  }

  std::vector<ValueId> stepped(const std::vector<ValueId>& state, ValueId from_input, int64_t direction,
                               int64_t step) const {
    const ValueId sums = times_rows_of(state[0], parameter(direction, kHiddenWeights));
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
    if (projects()) next[0] = times_rows_of(next[0], parameter(direction, per_direction_ - 1));
    return next;
  }

  ValueId unrolled(std::vector<std::vector<ValueId>>& last_states) const {
    const ValueId from_input = projected_inputs(builder_, loop_, this_layer());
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
