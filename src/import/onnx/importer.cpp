#include "import/onnx/importer.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "import/onnx/inputs.h"
#include "import/onnx/operator.h"
#include "support/encoding.h"

namespace fusewright::onnx {
namespace {

constexpr int kDeepestCall = 64;
constexpr size_t kMostOperations = 1'000'000;  // After functions have been inlined.
constexpr size_t kMostRefusalsShown = 40;

// Stands for what a refused operator would have made, so that the import goes on and finds the others.
constexpr ValueId kRefused = -2;

const Lowerings& onnx_lowerings() {
  static const Lowerings table = [] {
    Lowerings all;
    for (const auto add :
         {add_elementwise, add_movement, add_indexing, add_reductions, add_linear, add_windows, add_attention,
          add_quantisation, add_resampling, add_recurrent, add_signals, add_selection, add_sparse}) {
      add(all);
    }
    return all;
  }();
  return table;
}

struct Scope {
  const Scope* outer = nullptr;
  Attributes arguments;  // Of the function that is being inlined.
  int depth = 0;
  std::map<std::string, ValueId> values;

  ValueId find(const std::string& name) const {
    if (name.empty()) return Operator::kAbsent;
    if (const auto found = values.find(name); found != values.end()) return found->second;
    if (outer != nullptr) return outer->find(name);
    throw input_error("the model is damaged: '{}' is used before anything makes it", printable(name));
  }
};

class ModelImporter {
 public:
  ModelImporter(Model model, const ImportOptions& options) : model_(std::move(model)), context_(options) {}

  ImportedModel run() {
    if (model_.opset > kNewestOpset) {
      throw input_error(
          "the model has opset {}, and this Fusewright knows up to {}. Export it with an older one.",
          model_.opset, kNewestOpset);
    }
    Scope scope{.values = add_inputs(context_, model_)};
    for (Tensor& tensor : model_.graph.initializers) add_initializer(std::move(tensor), scope);
    const Results outputs = add_operations(model_.graph, scope);
    if (!refusals_.empty()) {
      const size_t hidden = refusals_.size() - std::min(refusals_.size(), kMostRefusalsShown);
      refusals_.resize(refusals_.size() - hidden);
      throw input_error(
          "these parts of the model cannot be compiled:\n{}{}\nReplace them, or move them out of it.",
          printable(join(refusals_, "\n")), hidden > 0 ? fmt::format("\n  and {} more", hidden) : "");
    }
    if (outputs.empty()) throw input_error("the model has no outputs");
    for (size_t each = 0; each < outputs.size(); ++each)
      add_output(model_.graph.outputs[each], outputs[each]);
    name_taps(scope);
    return context_.finish();
  }

 private:
  void add_initializer(Tensor tensor, Scope& scope) {
    if (!tensor.array) {
      refusals_.push_back(fmt::format("  '{}': kernels cannot hold {}", tensor.name, type_name(tensor.type)));
      scope.values[tensor.name] = kRefused;
      return;
    }
    context_.builder.begin(tensor.name, {.op = "copy"});
    const ValueId value = context_.add_constant(tensor.name, std::move(*tensor.array));
    scope.values[tensor.name] = context_.folded(context_.typed(value, tensor.type));
  }

  Results add_operations(const Subgraph& graph, Scope& scope) {
    for (Operation operation : graph.operations) {
      if (++operations_ > kMostOperations || scope.depth > kDeepestCall) {
        throw input_error("the model has over {} operators, or calls functions over {} deep", kMostOperations,
                          kDeepestCall);
      }
      std::erase_if(operation.attributes, [&](const auto& entry) {
        return !entry.second.reference.empty() && !scope.arguments.contains(entry.second.reference);
      });
      for (auto& [name, attribute] : operation.attributes) {
        if (!attribute.reference.empty()) attribute = scope.arguments.at(attribute.reference);
      }
      const Results results = results_or_refusal(operation, scope);
      for (size_t each = 0; each < operation.outputs.size(); ++each)
        scope.values[operation.outputs[each]] = each < results.size() ? results[each] : kRefused;
    }
    Results outputs;
    for (const Port& port : graph.outputs) outputs.push_back(scope.find(port.name));
    return outputs;
  }

  Results results_or_refusal(const Operation& operation, const Scope& scope) {
    Results inputs;
    for (const std::string& name : operation.inputs) inputs.push_back(scope.find(name));
    const auto function = model_.functions.find({operation.type, operation.overload});
    if (function != model_.functions.end()) return inlined(function->second, operation, inputs, scope.depth);
    Operator op(context_, operation, inputs, model_.opset);
    std::string cause;
    try {
      require(onnx_lowerings().contains(operation.type) || operation.type == "If", "it is not supported");
      if (std::ranges::count(inputs, kRefused) > 0) return {};
      return operation.type == "If" ? taken_branch(op, scope) : lowered(op, operation);
    } catch (const Unsupported& unsupported) {
      cause = unsupported.what();
    } catch (const std::out_of_range&) {
      cause = "an operand or attribute has the wrong number of dimensions";
    } catch (const Error& error) {
      cause = error.what();  // The builders refuse operands of the wrong types.
    }
    refusals_.push_back(fmt::format("  {}: {}", op.place(), cause));
    return {};
  }

  Results inlined(const Function& function, const Operation& call, const Results& inputs, int depth) {
    Scope scope{.arguments = call.attributes, .depth = depth + 1};
    scope.arguments.insert(function.defaults.begin(), function.defaults.end());
    for (size_t each = 0; each < function.body.inputs.size(); ++each)
      scope.values[function.body.inputs[each].name] = each < inputs.size() ? inputs[each] : Operator::kAbsent;
    return add_operations(function.body, scope);
  }

  Results taken_branch(Operator& op, const Scope& outer) {
    const ValueId condition = context_.folded(op.input(0));
    require(op.builder.is_fixed(condition), "it branches on the data");
    const Expr holds = context_.known_elements(condition).at(0);
    require(holds.is(Op::kConstant), "it branches on a dynamic size");
    const Attribute* branch = op.attribute(holds.is_constant(0) ? "else_branch" : "then_branch");
    require(branch != nullptr && branch->graph, "it lacks a branch");
    Scope scope{&outer, outer.arguments, outer.depth + 1};
    for (const Tensor& tensor : branch->graph->initializers) add_initializer(tensor, scope);
    return add_operations(*branch->graph, scope);
  }

  Results lowered(Operator& op, const Operation& operation) {
    // Most other operators that old opsets define differently have attributes that no lowering takes.
    require(model_.opset >= 7 || operation.type.find("::") != std::string::npos || !is_redefined(operation),
            "its opset is too old; export the model with opset 11 or newer");
    context_.builder.begin(operation.outputs.empty() ? "" : replace_all(operation.outputs[0], kTapPrefix, ""),
                           {.op = to_lower(split(operation.type, ':').back()), .layer = operation.name});
    Results results = onnx_lowerings().at(operation.type)(op);
    op.require_all_attributes_used();
    for (size_t each = results.size(); each < operation.outputs.size(); ++each)
      require(operation.outputs[each].empty(), "it has an output that is not supported");
    for (ValueId& result : results) {
      std::vector<int64_t> largest;
      for (const Expr extent : op.builder.shape(result)) largest.push_back(extent->range.high);
      require(largest.size() <= kMostDimensions && checked_count(largest) >= 0,
              "its result has a negative size, or is too large");
      result = context_.folded(result);
    }
    return results;
  }

  // Before opset 7 these took their mode or their broadcasting from attributes, with other defaults.
  static bool is_redefined(const Operation& operation) {
    return std::ranges::count(split("BatchNormalization Dropout PRelu", ' '), operation.type) > 0;
  }

  void add_output(const Port& port, ValueId value) {
    ImportedModel& result = context_.model;
    if (value < 0)
      throw input_error("the model is damaged: nothing makes its output '{}'", printable(port.name));
    const DType dtype = context_.builder.dtype(value);
    if (port.type != 0 && dtype_from(port.type) != dtype) {
      throw input_error("the output '{}' is declared as {}, but is computed as {}", printable(port.name),
                        type_name(port.type), name_of(dtype));
    }
    result.outputs.emplace_back(port.name, result.graph.outputs.size());
    result.graph.outputs.push_back({value, context_.builder.shape(value)});
  }

  // A tap that is an output was marked by the user, and must be stored. The others only lend their names.
  void name_taps(const Scope& scope) {
    for (const auto& [name, value] : scope.values) {
      if (!name.starts_with(kTapPrefix) || value < 0) continue;
      Value& tapped = context_.model.graph.values[value];
      if (tapped.kind == ValueKind::kComputed) context_.model.taps.insert(tapped.name = name);
    }
  }

  Model model_;
  Context context_;
  size_t operations_ = 0;
  std::vector<std::string> refusals_;
};

}  // namespace

ImportedModel import_model(Model model, const ImportOptions& options) {
  return ModelImporter(std::move(model), options).run();
}

}  // namespace fusewright::onnx
