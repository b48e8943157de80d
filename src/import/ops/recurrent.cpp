#include "import/ops/recurrent.h"

#include "import/ops/movement.h"

namespace fusewright {

ValueId projected_inputs(Builder& builder, const Recurrence& loop, const RecurrentLayer& layer) {
  const Expr depth = builder.shape(layer.sequence)[2];
  const int64_t outputs = loop.gates() * loop.width;
  const Shape product = {loop.steps * loop.rows, loop.directions * outputs};
  const ValueId inputs = reshaped(builder, layer.sequence, {product[0], depth});
  const ValueId weights = builder.map({product[1], depth}, loop.dtype, [&](const Index& index) {
    return layer.input_weights({index[0] / outputs, index[0] % outputs, index[1]});
  });
  const ValueId sums = builder.contract(product, depth, loop.dtype, [&](const Index& index, Expr k) {
    return builder.at(inputs, {index[0], k}) * builder.at(weights, {index[1], k});
  });
  const Shape shape = {loop.steps, loop.rows, loop.directions, loop.gates(), loop.width};
  return builder.map(shape, compute_type(loop.dtype), [&](const Index& index) {
    const Expr output = index[3] * loop.width + index[4];
    return builder.at(sums, {index[0] * loop.rows + index[1], index[2] * outputs + output}) +
           layer.input_bias({index[2], output});
  });
}

std::vector<ValueId> looped(Builder& builder, const Recurrence& loop, const RecurrentLayer& layer) {
  const int64_t width = loop.width;
  std::vector<View> operands = {{projected_inputs(builder, loop, layer)}};
  operands[0].shape = builder.shape(operands[0].value);
  const auto add_operand = [&](const Shape& shape, const ElementFunction& element) {
    operands.push_back({builder.map(shape, compute_type(loop.dtype), element), shape});
  };
  add_operand({loop.directions, ceil_div(width, loop.panel), width, loop.gates(), loop.panel},
              [&](const Index& index) {
                const Expr unit = index[1] * loop.panel + index[4];
                return select(
                    less(unit, width),
                    layer.hidden_weights({index[0], index[3] * width + minimum(unit, width - 1), index[2]}),
                    0);
              });
  add_operand({loop.directions, loop.gates(), width},
              [&](const Index& index) { return layer.hidden_bias({index[0], index[1] * width + index[2]}); });
  const Shape state = {loop.states(), loop.directions, loop.rows, width};
  add_operand(state, layer.first_state);
  return builder.call(call_of(loop, std::move(operands)),
                      {{.dtype = loop.dtype, .shape = {loop.steps, loop.rows, loop.directions * width}},
                       {.dtype = loop.dtype, .shape = state}});
}

}  // namespace fusewright
