// RNN, GRU and LSTM. The forms that PyTorch has are one loop, and the others are unrolled.

#include "import/ops/recurrent.h"

#include <algorithm>

#include "base/text.h"
#include "import/onnx/operator.h"
#include "import/ops/movement.h"
#include "import/ops/scalars.h"

namespace fusewright::onnx {
namespace {

constexpr int64_t kMostRecurrentSteps = 256;

enum RecurrentInput {
  kSequence,
  kInputWeights,
  kStateWeights,
  kBias,
  kLengths,
  kFirstState,
  kFirstCell,
  kPeepholes
};

class RecurrentOperator {
 public:
  // A plain RNN has one gate, a GRU three, and an LSTM four.
  RecurrentOperator(Operator& op, int64_t gates)
      : op_(op),
        builder_(op.builder),
        gates_(gates),
        is_batch_first_(op.flag("layout")),
        direction_(op.choice("direction", "forward reverse bidirectional")),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        sequence_(by_steps(op.input(kSequence))),
        width_(known_size(op.shape(kStateWeights).at(2))),
        state_shape_{builder_.shape(sequence_)[1], width_},
        clip_(op.number("clip", -1)),
        resets_late_(gates == 3 && op.flag("linear_before_reset")) {
    require(op.integer("hidden_size", width_) == width_ && !op.flag("input_forget"),
            "its hidden size is wrong, or its gates are coupled");
    op.require_shape(kInputWeights, {directions_, gates * width_, builder_.shape(sequence_)[2]});
    op.require_shape(kStateWeights, {directions_, gates * width_, width_});
    if (op.has(kBias)) op.require_shape(kBias, {directions_, 2 * gates * width_});
    if (op.has(kLengths)) op.require_shape(kLengths, {state_shape_[0]});
    if (op.has(kPeepholes)) op.require_shape(kPeepholes, {directions_, 3 * width_});
    const std::string usual = gates == 1 ? "Tanh" : gates == 3 ? "Sigmoid Tanh" : "Sigmoid Tanh Tanh";
    const auto for_each_direction = [&](const std::string& names) {
      return directions_ == 1 ? names : names + " " + names;
    };
    const std::string activations = op.text("activations", for_each_direction(usual));
    activations_ = split(activations, ' ');
    if (activations == for_each_direction(usual))
      cell_ = gates == 1 ? Cell::kTanh : gates == 3 ? Cell::kGru : Cell::kLstm;
    if (activations == for_each_direction("Relu") && gates == 1) cell_ = Cell::kRelu;
  }

  Results run() {
    const std::optional<LoopKernels>& kernels = op_.context.options.loops;
    const bool is_plain = cell_ && !op_.has(kLengths) && !op_.has(kPeepholes) && clip_ < 0 &&
                          direction_ != "reverse" && (gates_ != 3 || resets_late_) &&
                          builder_.shape(sequence_)[0]->range.low > 0;
    return is_plain && kernels && width_ <= kernels->widest ? in_one_loop(*kernels) : unrolled();
  }

 private:
  Results in_one_loop(const LoopKernels& kernels) const {
    const Expr steps = builder_.shape(sequence_)[0];
    const Recurrence loop{
        *cell_, op_.dtype(), steps, state_shape_[0], directions_, width_, kernels.panel_for(op_.dtype())};
    const Shape order = gates_ == 4   ? Shape{0, 2, 3, 1}
                        : gates_ == 3 ? Shape{1, 0, 2}
                                      : Shape{0};  // PyTorch's gates.
    const auto reader = [&](size_t input, int64_t first) -> ElementFunction {
      if (!op_.has(input)) return [&](const Index&) { return real(0, compute_type(op_.dtype())); };
      return [=, this](const Index& index) {
        const Expr output = chosen_by(index[1] / width_, order) * width_ + index[1] % width_;
        return op_.at(input, replaced(index, 1, first + output));
      };
    };
    const ValueId first_hidden = initial(kFirstState);
    const ValueId first_cell = initial(kFirstCell);
    const auto first_state = [&](const Index& index) {
      return chosen_by(index[0], {builder_.at(first_hidden, part_of(index, 1)),
                                  builder_.at(first_cell, part_of(index, 1))});
    };
    const Results made = looped(builder_, loop,
                                {sequence_, reader(kInputWeights, 0), reader(kStateWeights, 0),
                                 reader(kBias, 0), reader(kBias, gates_ * width_), first_state});
    const ValueId all = reshaped(builder_, made[0], {steps, loop.rows, directions_, width_});
    Results results = {
        permuted(builder_, all, is_batch_first_ ? Integers{1, 0, 2, 3} : Integers{0, 2, 1, 3})};
    for (const int part : {0, loop.states() - 1}) {
      results.push_back(by_steps(reindexed(builder_, made[1], concatenated({directions_}, state_shape_),
                                           [&](const Index& index) { return concatenated({part}, index); })));
    }
    return results;
  }

  Results unrolled() {
    steps_ = known_size(builder_.shape(sequence_)[0]);
    require(steps_ >= 1 && steps_ <= kMostRecurrentSteps, "in this form it must have from 1 to 256 steps");
    Results outputs;  // By direction, then by step.
    std::array<Results, 2> finals;
    for (own_ = 0; own_ < directions_; ++own_) {
      const bool is_backward = direction_ == "reverse" || own_ == 1;
      projected_ = times_weights(sequence_, kInputWeights, 0, gates_);
      std::array states = {initial(kFirstState), initial(kFirstCell)};
      for (ValueId& both : states)
        both = state([&](const Index& index) { return builder_.at(both, concatenated({own_}, index)); });
      outputs.resize(outputs.size() + steps_);
      for (int64_t done = 0; done < steps_; ++done) {
        step_ = is_backward ? steps_ - 1 - done : done;
        const std::array<ValueId, 2> next =
            gates_ == 4 ? lstm_step(states) : std::array{other_step(states[0]), states[1]};
        outputs[own_ * steps_ + step_] =
            reshaped(builder_, unless_ended(next[0], std::nullopt), concatenated({1}, state_shape_));
        for (const int each : {0, 1}) states[each] = unless_ended(next[each], states[each]);
      }
      for (const int each : {0, 1})
        finals[each].push_back(reshaped(builder_, states[each], concatenated({1}, state_shape_)));
    }
    const auto stacked = [&](const Results& parts) {
      return joined(builder_, parts, 0, concatenated({std::ssize(parts)}, state_shape_), op_.dtype());
    };
    const ValueId all =
        reshaped(builder_, stacked(outputs), concatenated({directions_, steps_}, state_shape_));
    return {permuted(builder_, all, is_batch_first_ ? Integers{2, 1, 0, 3} : Integers{1, 0, 2, 3}),
            by_steps(stacked(finals[0])), by_steps(stacked(finals[1]))};
  }

  ValueId by_steps(ValueId value) const {
    return permuted(builder_, value, is_batch_first_ ? Integers{1, 0, 2} : Integers{0, 1, 2});
  }
  ValueId state(const ElementFunction& element) const {
    return builder_.map(state_shape_, compute_type(op_.dtype()), element);
  }

  // Of every direction.
  ValueId initial(size_t input) const {
    const Shape shape = concatenated({directions_}, state_shape_);
    const DType dtype = compute_type(op_.dtype());
    if (!op_.has(input)) return builder_.map(shape, dtype, [](const Index&) { return Expr(0); });
    const ValueId given = by_steps(op_.input(input));
    require(op_.broadcast(builder_.shape(given), shape).size() == 3, "its first state has the wrong shape");
    return builder_.map(shape, dtype, [&](const Index& index) { return builder_.at(given, index); });
  }

  ValueId unless_ended(ValueId next, std::optional<ValueId> otherwise) const {
    if (!op_.has(kLengths)) return next;
    return state([&](const Index& index) {
      return select(less(step_, op_.at(kLengths, {index[0]})), builder_.at(next, index),
                    otherwise ? builder_.at(*otherwise, index) : 0);
    });
  }

  // With the bias, for `count` gates from `first` on.
  ValueId times_weights(ValueId source, size_t weights, int64_t first, int64_t count) const {
    const ValueId matrix =
        reindexed(builder_, op_.input(weights), {op_.shape(weights)[2], count * width_},
                  [&](const Index& index) { return Index{own_, first * width_ + index[1], index[0]}; });
    const ValueId sums = matrix_product(op_, source, matrix);
    if (!op_.has(kBias)) return sums;
    const int64_t start = (first + (weights == kStateWeights ? gates_ : 0)) * width_;
    return builder_.map(builder_.shape(sums), builder_.dtype(sums), [&](const Index& index) {
      return builder_.at(sums, index) + op_.at(kBias, {own_, start + index.back()});
    });
  }

  Expr activated(size_t which, Expr x, bool is_clipped = true) const {
    const std::string& name = activations_.at(own_ * (gates_ == 1 ? 1 : gates_ - 1) + which);
    if (clip_ >= 0 && is_clipped) x = clamp(x, real(-clip_, x->dtype), real(clip_, x->dtype));
    require(name == "Sigmoid" || name == "Tanh" || name == "Relu",
            "its activations must be Sigmoid, Tanh or Relu");
    return name == "Sigmoid" ? sigmoid(x) : name == "Tanh" ? math("tanh", x) : maximum(x, 0);
  }

  Expr from_input(int64_t gate, const Index& index) const {
    return builder_.at(projected_, {step_, index[0], gate * width_ + index[1]});
  }
  Expr from_both(ValueId recurrent, int64_t gate, const Index& index) const {
    return from_input(gate, index) + builder_.at(recurrent, {index[0], gate * width_ + index[1]});
  }

  ValueId other_step(ValueId previous) const {
    const ValueId recurrent = times_weights(previous, kStateWeights, 0, gates_ == 1 ? 1 : 2);
    const auto gate = [&](int64_t which, const Index& index) {
      return activated(0, from_both(recurrent, which, index));
    };
    if (gates_ == 1) return state(std::bind_front(gate, 0));
    const ValueId remembered = times_weights(resets_late_ ? previous : state([&](const Index& index) {
                                               return gate(1, index) * builder_.at(previous, index);
                                             }),
                                             kStateWeights, 2, 1);
    return state([&](const Index& index) {
      const Expr fresh = activated(
          1, from_input(2, index) + builder_.at(remembered, index) * (resets_late_ ? gate(1, index) : 1));
      return (1 - gate(0, index)) * fresh + gate(0, index) * builder_.at(previous, index);
    });
  }

  // The gates are in the order input, output, forget, cell.
  std::array<ValueId, 2> lstm_step(std::array<ValueId, 2> previous) const {
    const ValueId recurrent = times_weights(previous[0], kStateWeights, 0, 4);
    const auto gate = [&](int64_t which, ValueId cell, const Index& index) {
      const Expr sum = from_both(recurrent, which, index);
      return activated(0, op_.has(kPeepholes) ? sum + op_.at(kPeepholes, {own_, which * width_ + index[1]}) *
                                                          builder_.at(cell, index)
                                              : sum);
    };
    const ValueId cell = state([&](const Index& index) {
      return gate(2, previous[1], index) * builder_.at(previous[1], index) +
             gate(0, previous[1], index) * activated(1, from_both(recurrent, 3, index));
    });
    return {state([&](const Index& index) {
              return gate(1, cell, index) * activated(2, builder_.at(cell, index), false);
            }),
            cell};
  }

  Operator& op_;
  Builder& builder_;
  int64_t gates_;
  bool is_batch_first_;
  std::string direction_;
  int64_t directions_;
  ValueId sequence_;
  int64_t width_;
  Shape state_shape_;
  double clip_;
  bool resets_late_;
  std::vector<std::string> activations_;
  std::optional<Cell> cell_;  // If the activations are those of one.

  int64_t own_ = 0;  // The direction and the step that are being built.
  int64_t step_ = 0;
  int64_t steps_ = 0;
  ValueId projected_ = 0;
};

}  // namespace

void add_recurrent(Lowerings& table) {
  table["RNN"] = [](Operator& op) { return RecurrentOperator(op, 1).run(); };
  table["GRU"] = [](Operator& op) { return RecurrentOperator(op, 3).run(); };
  table["LSTM"] = [](Operator& op) { return RecurrentOperator(op, 4).run(); };
}

}  // namespace fusewright::onnx
