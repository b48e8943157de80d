#include "package/python_forward.h"

#include <array>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "package/python_syntax.h"

namespace fusewright {
namespace {

std::string key_literal(const std::string& key) {
  return python::json_literal(parse_json(key, "a dict's key"));
}

std::string plain_literal(const pt2::Argument& argument) {
  using enum pt2::Argument::Kind;
  switch (argument.kind) {
    case kNone:
      return "None";
    case kBool:
      return argument.real != 0 ? "True" : "False";
    case kReal:
      return python::float_literal(argument.real);
    case kText:
      return python::string_literal(argument.text);
    default:
      if (argument.kind == kSize && argument.size.as_integer()) return std::to_string(argument.size->payload);
      throw input_error(
          "the model takes or returns something other than tensors and fixed numbers, strings or None");
  }
}

class ForwardWriter {
 public:
  ForwardWriter(const pt2::Program& program, const Plan& plan) : program_(program), plan_(plan) {
    for (const pt2::Input& input : program.inputs) {
      if (input.kind == pt2::Input::Kind::kUser) given_.push_back(&input.argument);
    }
  }

  std::string write(bool falls_back) {
    const std::vector<std::string> parameters = take_arguments();
    std::vector<std::string> inputs;
    for (const Buffer& buffer : plan_.buffers) {
      if (buffer.role == BufferRole::kInput) inputs.push_back(place_of(buffer));
    }
    if (falls_back) {
      body_ +=
          python::bracketed("if not self._program.covers(", inputs, "):", 0) +
          fmt::format("\n    return self._fall_back({})\n", join(std::span(parameters).subspan(1), ", "));
    }
    body_ += python::bracketed("_results = self._run_kernels(", inputs, ")", 0) + "\n";

    std::map<DType, std::array<std::vector<std::string>, 2>> updates;
    size_t result = 0;
    for (const pt2::Output& output : program_.outputs) {
      if (output.argument.kind != pt2::Argument::Kind::kTensor) {
        returned_.push_back(plain_literal(output.argument));
      } else if (const int updated = plan_.outputs[result].updates; updated >= 0) {
        auto& [places, values] = updates[plan_.buffers[updated].dtype];
        places.push_back(place_of(plan_.buffers[updated]));
        values.push_back(fmt::format("_results[{}]", result++));
      } else {
        returned_.push_back(fmt::format("_results[{}]", result++));
      }
    }
    for (const auto& [dtype, lists] : updates) {
      body_ += fmt::format("write_back(\n    {},\n    {},\n)\n", python::bracketed("[", lists[0], "]", 4),
                           python::bracketed("[", lists[1], "]", 4));
    }
    const std::string nested = nest(program_.results);
    return fmt::format("def forward({}):\n{}", join(parameters, ", "),
                       indent(body_ + "return " + nested + "\n", "    "));
  }

 private:
  // An input's place among the arguments, or a written buffer's in the model.
  std::string place_of(const Buffer& buffer) const {
    return places_.contains(buffer.name)
               ? places_.at(buffer.name)
               : fmt::format("attrgetter({})(self)", python::string_literal(buffer.name));
  }

  std::vector<std::string> take_arguments() {
    python::Names names({"self", "check_value", "write_back", "attrgetter", "torch", "len", "float"});
    std::vector<std::string> parameters = {"self"};
    for (const pt2::Nesting& group : program_.arguments.children) {
      for (size_t each = 0; each < group.children.size(); ++each) {
        const size_t position = parameters.size() - 1;
        const std::string wanted =
            !group.keys.empty() ? parse_json(group.keys[each], "a keyword").get<std::string>()
            : position < program_.argument_names.size() ? program_.argument_names[position]
                                                        : "argument";
        parameters.push_back(names.make(wanted));
        take_apart(group.children[each], parameters.back());
      }
    }
    return parameters;
  }

  void take_apart(const pt2::Nesting& nesting, const std::string& place) {
    if (nesting.type.empty()) {
      const pt2::Argument& leaf = *given_.at(leaves_taken_++);
      if (leaf.kind == pt2::Argument::Kind::kTensor) places_[leaf.text] = place;
      if (leaf.kind != pt2::Argument::Kind::kTensor) require(place, plain_literal(leaf));
      return;
    }
    const bool is_sequence = nesting.type == "builtins.tuple" || nesting.type == "builtins.list" ||
                             nesting.type == "collections.namedtuple";
    const std::string items = is_sequence || !nesting.keys.empty() || nesting.children.empty()
                                  ? place
                                  : "children_of(" + place + ")";
    require("len(" + items + ")", std::to_string(nesting.children.size()));
    for (size_t each = 0; each < nesting.children.size(); ++each) {
      take_apart(nesting.children[each],
                 fmt::format("{}[{}]", items,
                             nesting.keys.empty() ? std::to_string(each) : key_literal(nesting.keys[each])));
    }
  }

  void require(const std::string& place, const std::string& value) {
    body_ += fmt::format("check_value({}, {}, {})\n", python::string_literal(place), place, value);
  }

  std::string nest(const pt2::Nesting& nesting) {
    if (nesting.type.empty()) return returned_.at(leaves_nested_++);
    std::vector<std::string> items;
    for (const pt2::Nesting& child : nesting.children) {
      items.push_back((nesting.keys.empty() ? "" : key_literal(nesting.keys[items.size()]) + ": ") +
                      nest(child));
    }
    if (nesting.type == "builtins.tuple") return python::tuple_of(items);
    if (nesting.type == "builtins.list") return "[" + join(items, ", ") + "]";
    if (nesting.type == "builtins.dict") return "{" + join(items, ", ") + "}";
    if (nesting.type == "collections.OrderedDict") return "OrderedDict({" + join(items, ", ") + "})";
    return fmt::format("container_of({}, {}, [{}], Model)", python::string_literal(nesting.type),
                       python::string_literal(nesting.context), join(items, ", "));
  }

  const pt2::Program& program_;
  const Plan& plan_;
  std::vector<const pt2::Argument*> given_;
  std::vector<std::string> returned_;
  std::map<std::string, std::string> places_;
  size_t leaves_taken_ = 0;
  size_t leaves_nested_ = 0;
  std::string body_;
};

}  // namespace

std::string python_forward(const pt2::Program& program, const Plan& plan, bool falls_back) {
  return ForwardWriter(program, plan).write(falls_back);
}

}  // namespace fusewright
