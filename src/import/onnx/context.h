#pragma once

#include <set>

#include "import/onnx/folding.h"
#include "import/onnx/importer.h"
#include "import/ops/voxels.h"

namespace fusewright::onnx {

// What the lowerings of one model share.
class Context {
 public:
  explicit Context(const ImportOptions& options) : options(options) {}

  ValueId add_constant(const std::string& name, Array array);
  // Gives `value`, having noted its ONNX type if the IR cannot tell that.
  ValueId typed(ValueId value, int64_t type);
  Expr add_symbol(const std::string& name, Interval range, int64_t example);

  // Throws Unsupported if they depend on the data. If they depend on a small input, that is held to its
  // sample's value, and a run with another is refused.
  std::vector<Expr> known_elements(ValueId value);
  // The same value, as a literal if it is tiny and known.
  ValueId folded(ValueId value);

  // A run fails with `message` unless the condition holds at every index.
  void check(const Shape& shape, const ElementFunction& condition, const std::string& message);
  // A new size, which is read from the data at each run. A run in which it is above `bound` fails with
  // `overflow`.
  Expr counted(Expr count, int64_t bound, int64_t example, const std::string& overflow);
  int64_t example_of(Expr size) const;

  ImportedModel finish();

  const ImportOptions& options;
  ImportedModel model;
  Builder builder{model.graph};
  std::map<ValueId, int64_t> narrow_types;  // Of the tensors whose integers have under 8 bits.
  int64_t max_voxels = 0;
  // What several sparse layers may share, by a description of it.
  std::map<std::string, VoxelIndex> voxel_indices;
  std::map<std::string, ValueId> strided_voxels;

 private:
  Folder folder_{model.graph};
  std::set<ValueId> held_inputs_;
  std::vector<ValueId> verdicts_;
};

}  // namespace fusewright::onnx
