#pragma once

#include "import/onnx/context.h"

namespace fusewright::onnx {

// Gives each of the model's inputs a type and a shape. A dimension is, in this order: a symbol if it is one
// of the free sizes or counts voxels; the file's own number; or whatever the samples have.
std::map<std::string, ValueId> add_inputs(Context& context, const Model& model);

}  // namespace fusewright::onnx
