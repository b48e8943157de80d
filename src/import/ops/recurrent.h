#pragma once

// One layer of an RNN, GRU or LSTM: the inputs of all its steps are projected at once, and a loop does the
// rest.

#include "import/ops/builder.h"
#include "ir/recurrence.h"

namespace fusewright {

// An output is `gate * width + unit`, with the gates in PyTorch's order.
struct RecurrentLayer {
  ValueId sequence;                // [steps, rows, depth]
  ElementFunction input_weights;   // [direction, output, depth]
  ElementFunction hidden_weights;  // [direction, output, unit]
  ElementFunction input_bias;      // [direction, output]
  ElementFunction hidden_bias;
  ElementFunction first_state;  // [part, direction, row, unit]
};

// The loop's `from_input`, and its two results. See ir/recurrence.h.
ValueId projected_inputs(Builder& builder, const Recurrence& loop, const RecurrentLayer& layer);
std::vector<ValueId> looped(Builder& builder, const Recurrence& loop, const RecurrentLayer& layer);

}  // namespace fusewright
