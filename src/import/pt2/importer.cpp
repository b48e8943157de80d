#include "import/pt2/importer.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "import/aten/aten_node.h"
#include "import/ops/patches.h"
#include "import/ops/random.h"
#include "import/pt2/activations.h"

namespace fusewright::pt2 {
namespace {

// Arithmetic on sizes needs no node, since each size's formula is stated where it is used.
bool needs_no_node(const Operation& operation) {
  const auto is_size = [](const Argument& result) { return result.kind == Argument::Kind::kSize; };
  const bool is_check =
      operation.target.starts_with("aten._assert") || operation.target.starts_with("aten.sym_constrain");
  const bool is_python =
      operation.target.starts_with("_operator.") || operation.target.starts_with("torch.sym_");
  return is_check || is_python ||
         (!operation.results.empty() && std::ranges::all_of(operation.results, is_size));
}

const Lowering* lowering_for(const std::string& target) {
  if (!target.starts_with("aten.")) return nullptr;
  const std::string overload = target.substr(target.find('.') + 1);
  for (const std::string& name : {overload, overload.substr(0, overload.find('.'))}) {
    if (const auto found = aten_lowerings().find(name); found != aten_lowerings().end())
      return &found->second;
  }
  return nullptr;
}

// Whether two calls with the same arguments may differ. Nothing is known of a user's own operator.
bool may_have_effects(const Operation& operation) {
  static constexpr std::string_view kRandom[] = {
      "rand",        "dropout", "bernoulli", "normal",    "uniform", "multinomial", "poisson",
      "exponential", "rrelu",   "cauchy",    "geometric", "gamma",   "binomial",    "dirichlet"};
  const auto is_random = [&](std::string_view word) {
    return operation.target.find(word) != std::string::npos;
  };
  const auto drops_out = [](const auto& argument) {
    return argument.first.starts_with("dropout") && argument.second.real != 0;
  };
  return !operation.target.starts_with("aten.") || std::ranges::any_of(kRandom, is_random) ||
         std::ranges::any_of(operation.arguments, drops_out);
}

class Importer {
 public:
  Importer(const Program& program, const ImportOptions& options) : program_(program), options_(options) {}

  Graph run() {
    graph_.symbols = program_.symbols;
    for (const Input& input : program_.inputs) add_input(input);
    for (const Operation& operation : program_.operations) {
      if (!needs_no_node(operation)) add_operation(operation);
    }
    if (!refusals_.empty()) {
      throw input_error("{} cannot be compiled:\n{}\n{}",
                        refusals_.size() == 1 ? "this operator" : "these operators", join(refusals_, "\n"),
                        options_.may_call_library ? "Rewrite these lines, or move them out of the model."
                                                  : "Rewrite these lines, or drop --no-library.");
    }
    for (const Output& output : program_.outputs) add_output(output);
    scatter_written_patches(graph_, builder_.patches());
    gather_draws(graph_);
    return std::move(graph_);
  }

 private:
  void add_input(const Input& input) {
    if (input.argument.kind != Argument::Kind::kTensor) return;
    const std::string& name = input.argument.text;
    const TensorType& type = program_.tensors.at(name);
    if (!type.is_representable()) {
      throw input_error("'{}' is complex, sparse or of another type that cannot be compiled",
                        input.path.empty() ? name : input.path);
    }
    const bool is_written = std::ranges::count(program_.outputs, name, &Output::updates) > 0;
    const ValueKind kind = input.kind == Input::Kind::kUser       ? ValueKind::kInput
                           : input.kind == Input::Kind::kConstant ? ValueKind::kConstant
                           : is_written                           ? ValueKind::kState
                                                                  : ValueKind::kWeight;
    names_[name] = builder_.add_source(
        {input.path.empty() ? name : input.path, kind, *type.dtype, type.shape, {}, input.data});
  }

  void add_output(const Output& output) {
    const Argument& result = output.argument;
    if (result.kind == Argument::Kind::kLoadedScalar) {
      throw input_error(
          "the model returns a Python number that depends on the data. Return the tensor instead.");
    }
    if (result.kind != Argument::Kind::kTensor) return;
    if (!names_.contains(result.text))
      throw input_error("the program is damaged: nothing makes its output {}", result.text);
    const ValueId value = names_.at(result.text);
    graph_.outputs.push_back(
        {value, builder_.shape(value),
         output.updates.empty() ? std::nullopt : std::optional(names_.at(output.updates))});
  }

  void add_operation(const Operation& operation) {
    builder_.begin(operation.results.empty() ? "" : operation.results[0].text, operation.origin);
    try {
      require_representable_results(operation);
      const std::vector<ValueId> results = lowered_or_called(operation);
      size_t next = 0;
      for (const Argument& result : operation.results) {
        if (result.kind != Argument::Kind::kNone) names_[result.text] = results.at(next++);
      }
    } catch (const Unsupported& unsupported) {
      const std::string place = operation.origin.place();
      const std::string refusal = fmt::format("  {}: {}{}", operation.target, unsupported.what(),
                                              place.empty() ? "" : "\n    " + place);
      if (std::ranges::count(refusals_, refusal) == 0) refusals_.push_back(refusal);
      stand_in_for_results(operation);
    }
  }

  // Lets the import go on, so that every refusal is found at once.
  void stand_in_for_results(const Operation& operation) {
    for (const Argument& result : operation.results) {
      if (result.kind != Argument::Kind::kTensor || !program_.tensors.at(result.text).is_representable())
        continue;
      const TensorType& type = program_.tensors.at(result.text);
      names_[result.text] = builder_.add_source({result.text, ValueKind::kInput, *type.dtype, type.shape});
    }
  }

  void require_representable_results(const Operation& operation) const {
    for (const Argument& result : operation.results) {
      if (result.kind != Argument::Kind::kTensor) continue;
      const TensorType& type = program_.tensors.at(result.text);
      if (!type.dtype)
        throw Unsupported("its result is complex, sparse or of another type that kernels lack");
      if (!type.is_representable()) {
        throw Unsupported(
            "its result's shape depends on the data; keep the shape fixed, as torch.where with a mask does");
      }
    }
  }

  std::vector<ValueId> lowered_or_called(const Operation& operation) {
    AtenNode node(program_, operation, names_, builder_, options_);
    node.is_activated = !operation.results.empty() && activated_.contains(operation.results[0].text);
    if (operation.target == "aten._local_scalar_dense.default" || operation.target == "aten.item.default") {
      return {builder_.map({}, builder_.dtype(node.tensor("self")), [&](const Index&) {
        return builder_.at(node.tensor("self"), Index(builder_.rank(node.tensor("self")), 0));
      })};
    }
    try {
      const Lowering* lower = lowering_for(operation.target);
      if (lower == nullptr) throw Unsupported("the compiler has no kernel for it");
      std::vector<ValueId> results = (*lower)(node);
      // A result with no elements has read none of its operands.
      const bool is_empty = max_elements(node.shape()) == 0;
      if (const auto name = node.unread_argument(); name && !is_empty)
        throw Unsupported(fmt::format("its '{}' is not supported", *name));
      for (size_t each = 0; each < results.size(); ++each) {
        if (builder_.shape(results[each]) != node.shape(each) ||
            builder_.dtype(results[each]) != node.dtype(each)) {
          throw Unsupported("its result has an unexpected shape or type");
        }
      }
      return results;
    } catch (const Unsupported&) {
      // A call sees dense copies of its operands, which would change what these two mean.
      const bool reads_strides =
          operation.target.starts_with("aten.as_strided") || operation.target.starts_with("aten.resize");
      if (!options_.may_call_library || reads_strides) throw;
    } catch (const LeftToLibrary&) {  // NOLINT(bugprone-empty-catch)
    }
    return called(operation);
  }

  Json call_argument(const Argument& argument, Call& call) const {
    using enum Argument::Kind;
    switch (argument.kind) {
      case kNone:
        return nullptr;
      case kBool:
        return argument.real != 0;
      case kText:
        return argument.text;
      case kReal:
        return {{"float", fmt::format("{}", argument.real)}};
      case kDType:
      case kPlacement:
        return {{"torch", argument.text}};
      case kSize:
        if (const auto fixed = argument.size.as_integer()) return *fixed;
        call.sizes.push_back(argument.size);
        return {{"size", call.sizes.size() - 1}};
      case kList: {
        Json items = Json::array();
        for (const Argument& item : argument.items) items.push_back(call_argument(item, call));
        return items;
      }
      case kTensor:
        if (!names_.contains(argument.text)) throw Unsupported("it takes a result that cannot be compiled");
        call.operands.push_back({names_.at(argument.text), builder_.shape(names_.at(argument.text))});
        return {{"tensor", call.operands.size() - 1}};
      default:
        throw Unsupported("it takes a subgraph, an object, or a number that depends on the data");
    }
  }

  std::vector<ValueId> called(const Operation& operation) {
    Call call{.target = operation.target, .has_effects = may_have_effects(operation)};
    Json arguments = Json::object();
    for (const auto& [name, argument] : operation.arguments) arguments[name] = call_argument(argument, call);
    call.arguments = dump_json(arguments);
    std::vector<Value> results;
    for (int position = 0; position < std::ssize(operation.results); ++position) {
      const Argument& result = operation.results[position];
      if (result.kind == Argument::Kind::kNone) continue;
      if (result.kind != Argument::Kind::kTensor)
        throw Unsupported("it returns something other than tensors");
      const TensorType& type = program_.tensors.at(result.text);
      results.push_back({.dtype = *type.dtype, .shape = type.shape});
      call.result_positions.push_back(position);
    }
    if (results.empty() || split(call.target, '.').size() != 3 || call.target.starts_with("higher_order.")) {
      throw Unsupported("it cannot be called on its own");
    }
    return builder_.call(std::move(call), std::move(results));
  }

  const Program& program_;
  const ImportOptions& options_;
  const std::set<std::string> activated_ = activated_tensors(program_);
  Graph graph_;
  Builder builder_{graph_, options_.longest_whole_row};
  AtenNode::Names names_;
  std::vector<std::string> refusals_;
};

}  // namespace

Graph import_program(const Program& program, const ImportOptions& options) {
  try {
    return Importer(program, options).run();
  } catch (const std::out_of_range& error) {
    throw input_error("the exported program is damaged: its graph does not fit together ({})", error.what());
  }
}

}  // namespace fusewright::pt2
