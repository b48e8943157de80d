#pragma once

#include <map>
#include <vector>

#include "ir/evaluate.h"
#include "ir/graph.h"

namespace fusewright {

using Elements = std::vector<Scalar>;  // Dense, in row-major order.

// Runs a graph one element at a time, with floats in float64: the oracle for passes. `given` holds the
// inputs, weights and state; `sizes` the value of each symbol. Calls cannot be interpreted.
std::vector<Elements> interpret(const Graph& graph, std::map<ValueId, Elements> given,
                                const std::vector<int64_t>& sizes = {});

Elements decode_elements(DType dtype, std::string_view bytes);

}  // namespace fusewright
