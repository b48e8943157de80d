#pragma once

// A definition describes one operator: its PyTorch reference, and the shapes and dtypes that one kernel file
// must serve. docs/web.md gives the format.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "base/files.h"
#include "base/json_fwd.h"

namespace fusewright {

inline constexpr int kDefinitionVersion = 1;
inline constexpr size_t kMaxScenarios = 32;

enum class ReferenceForm { kExpression, kFunction, kModel };

struct ScenarioInput {
  std::string name;
  std::vector<int64_t> shape;
  DType dtype = DType::kF32;
  std::optional<std::pair<double, double>> range;
};

struct Scenario {
  std::string name;  // "rows=128, hidden=4096, float16"
  std::vector<ScenarioInput> inputs;
  std::vector<std::optional<std::vector<int64_t>>> output_shapes;  // Of the outputs that declare one.
};

struct Definition {
  std::string name;  // A Python identifier.
  std::string description;
  std::string reference;
  ReferenceForm form = ReferenceForm::kExpression;
  std::string function;  // The one to call, if the reference is made of functions.
  std::vector<std::string> input_names;
  std::vector<Scenario> scenarios;
  std::string backend;
  int64_t max_iterations = 0;  // These two are for a language model.
  std::vector<std::string> examples;

  // A model file with no inputs listed has one scenario, which its own get_inputs() makes.
  bool makes_own_inputs() const { return input_names.empty(); }
};

struct FieldFault {
  std::string field;  // "inputs[1].shape"
  std::string message;
};

// Finds every fault, so that a form can mark them all. The result is usable only if none was added.
Definition check_definition(const Json& document, std::vector<FieldFault>& faults);

// These two throw an input error with a line "ORIGIN: FIELD: MESSAGE" for each fault.
Definition definition_from(const Json& document, const std::string& origin);
[[noreturn]] void refuse_definition(const std::vector<FieldFault>& faults, const std::string& origin);

}  // namespace fusewright
