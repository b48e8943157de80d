#include "import/pt2/program.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "import/pt2/size_parser.h"
#include "ir/arithmetic.h"
#include "ir/shape.h"
#include "support/zip.h"

namespace fusewright::pt2 {
namespace {

using Document =
    nlohmann::json;  // Its objects are trees, where Json's are lists that large graphs make slow.
using Kind = Argument::Kind;

constexpr int kSchemaMajor = 8;
constexpr int64_t kUnboundedSize = int64_t{1} << 31;

std::optional<DType> dtype_with_code(int code) {
  using enum DType;
  static const std::map<int, DType> dtypes = {
      {1, kU8},  {2, kI8},    {3, kI16},   {4, kI32},  {5, kI64},     {6, kF16},     {7, kF32},
      {8, kF64}, {12, kBool}, {13, kBF16}, {28, kU16}, {29, kF8E4M3}, {30, kF8E5M2}, {34, kU32}};
  return dtypes.contains(code) ? std::optional(dtypes.at(code)) : std::nullopt;
}

// The innermost frame that is not PyTorch's own.
Origin origin_of(const std::string& target, const Document& metadata) {
  const std::vector<std::string> words = split(target, '.');
  Origin origin{.op = words.size() > 1 ? words[1] : target};
  const std::vector<std::string> lines = split(metadata.value("stack_trace", ""), '\n');
  for (size_t each = 0; each < lines.size(); ++each) {
    const std::string_view line = trim(lines[each]);
    const size_t end = line.rfind("\", line ");
    if (!line.starts_with("File \"") || end == std::string_view::npos) continue;
    const std::string file(line.substr(6, end - 6));
    if (!origin.file.empty() && file.find("-packages/torch/") != std::string::npos) continue;
    origin.file = Path(file).filename();
    origin.line = static_cast<int>(std::strtol(line.data() + end + 8, nullptr, 10));
    origin.code = each + 1 < lines.size() ? trim(lines[each + 1]) : "";
  }
  const std::vector<std::string> modules = split(metadata.value("nn_module_stack", ""), ';');
  const std::vector<std::string> fields = split(modules.empty() ? "" : modules.back(), ',');
  if (fields.size() > 1) origin.layer = fields[1];
  return origin;
}

Nesting nesting_of(const Document& spec) {
  Nesting nesting;
  if (spec.at("type").is_null()) return nesting;
  nesting.type = spec["type"];
  nesting.context =
      spec.at("context").is_string() ? spec["context"].get<std::string>() : spec["context"].dump();
  if (nesting.type == "builtins.dict" || nesting.type == "collections.OrderedDict") {
    for (const Json& key : parse_json(nesting.context, "a dict's keys"))
      nesting.keys.push_back(dump_json(key));
  }
  for (const Document& child : spec.at("children_spec")) nesting.children.push_back(nesting_of(child));
  return nesting;
}

class Reader {
 public:
  explicit Reader(const Path& path) : path_(path), archive_(path) {
    for (const auto& [name, contents] : archive_.entries()) {
      if (name.ends_with("/archive_format") && trim(contents) == "pt2")
        root_ = name.substr(0, name.rfind('/') + 1);
    }
    if (root_.empty()) {
      throw input_error(
          "{} is a zip file, but not an exported program. Make one with `fusewright export` or "
          "torch.export.save; a checkpoint from torch.save holds no graph.",
          path.string());
    }
  }

  Program read() {
    if (trim(entry("archive_version")) != "0")
      throw newer("archive version " + std::string(entry("archive_version").substr(0, 20)));
    const Document model = document("models/model.json");
    program_.torch_version = model.value("torch_version", "unknown");
    const int major = model.at("schema_version").at("major");
    if (major > kSchemaMajor) throw newer(fmt::format("schema {}", major));
    if (major < kSchemaMajor) {
      throw input_error("{} has the old schema {}. Export it again with PyTorch 2.11 or newer.",
                        path_.string(), major);
    }
    if (archive_.entries().contains(root_ + "extra/fusewright.json"))
      program_.description = entry("extra/fusewright.json");
    const Document& module = model.at("graph_module");
    graph_ = &module.at("graph");
    read_symbols(model.at("range_constraints"));
    for (const auto& [name, meta] : graph_->at("tensor_values").items())
      program_.tensors[name] = type_of(meta);
    for (const Document& node : graph_->at("nodes")) read_operation(node);
    read_signature(module.at("signature"));
    read_calling_convention(module.at("module_call_graph").at(0).at("signature"));
    return std::move(program_);
  }

 private:
  Error newer(const std::string& what) const {
    return input_error(
        "{} has {}, which is newer than this Fusewright reads. Upgrade Fusewright, or give it the "
        "model file.",
        path_.string(), what);
  }

  std::string_view entry(const std::string& name) const {
    const auto found = archive_.entries().find(root_ + name);
    if (found == archive_.entries().end())
      throw input_error("{} lacks {}. Export the model again.", path_.string(), name);
    return found->second;
  }

  Document parsed(std::string_view text) const {
    check_json_depth(text, path_.string());
    return Document::parse(text);
  }

  Document document(const std::string& name) const { return parsed(entry(name)); }

  // Symbols that start with 'u' are sizes that depend on the data. Tracing may also leave some that nothing
  // uses.
  void read_symbols(const Document& constraints) {
    const std::string shapes = constraints.empty() ? "" : graph_->at("tensor_values").dump();
    for (const auto& [name, bounds] : constraints.items()) {
      if (!name.starts_with('s') || name.find_first_not_of("0123456789", 1) != std::string::npos) continue;
      if (shapes.find("'" + name + "'") == std::string::npos) continue;
      const auto bound = [&](const char* key, int64_t otherwise) {
        return bounds.at(key).is_number_integer() ? bounds[key].template get<int64_t>() : otherwise;
      };
      // PyTorch traces with sizes of at least 2, and takes the result to hold for 1 too.
      const Interval range = {bound("min_val", 1) <= 2 ? 1 : bound("min_val", 1),
                              bound("max_val", kUnboundedSize)};
      symbols_[name] = symbol(std::ssize(program_.symbols), range);
      program_.symbols.push_back({name, range});
    }
  }

  Expr size_of_value(const Document& size) const {
    if (size.contains("as_int")) return size["as_int"].get<int64_t>();
    if (size.contains("as_name"))
      return size_of_value(graph_->at("sym_int_values").at(size["as_name"].get<std::string>()));
    return parse_size(size.at("as_expr").at("expr_str").get<std::string>(), symbols_);
  }

  TensorType type_of(const Document& meta) const {
    constexpr int kStridedLayout = 7;
    TensorType type{
        .dtype = meta.at("layout") == kStridedLayout ? dtype_with_code(meta.at("dtype")) : std::nullopt,
        .storage_offset = size_of_value(meta.at("storage_offset"))};
    for (const Document& size : meta.at("sizes")) type.shape.push_back(size_of_value(size));
    for (const Document& stride : meta.at("strides")) type.strides.push_back(size_of_value(stride));
    if (std::ranges::any_of(type.shape, [](Expr extent) { return extent && extent->range.high < 0; })) {
      throw input_error("{} is damaged: a tensor has a negative size", path_.string());
    }
    return type;
  }

  Argument argument_of(const Document& tagged) const {
    return argument_of(tagged.begin().key(), tagged.begin().value());
  }

  Argument argument_of(const std::string& tag, const Document& value) const {
    if (tag == "as_none") return {};
    if (tag == "as_tensor") return {Kind::kTensor, value.at("name")};
    if (tag == "as_int") return {.kind = Kind::kSize, .size = value.get<int64_t>()};
    if (tag == "as_bool") return {.kind = Kind::kBool, .real = value.get<bool>() ? 1.0 : 0.0};
    if (tag == "as_string") return {Kind::kText, value};
    if (tag == "as_device") return {Kind::kPlacement, "device"};
    if (tag == "as_layout") return {Kind::kPlacement, "strided"};
    if (tag == "as_memory_format") return {Kind::kPlacement, "contiguous_format"};
    if (tag == "as_float") {  // Infinities and NaN are written as strings.
      return {.kind = Kind::kReal,
              .real = value.is_string() ? std::strtod(value.get<std::string>().c_str(), nullptr)
                                        : value.get<double>()};
    }
    if (tag == "as_scalar_type") {
      const auto dtype = dtype_with_code(value);
      return dtype ? Argument{Kind::kDType, std::string(name_of(*dtype))} : Argument{Kind::kOther};
    }
    if (tag == "as_sym_int" && size_of_value(value))
      return {.kind = Kind::kSize, .size = size_of_value(value)};
    if (tag.starts_with("as_sym_") && value.is_object() && value.contains("as_name"))
      return {Kind::kLoadedScalar, value["as_name"]};
    if (tag == "as_optional_tensor" || (tag.starts_with("as_sym_") && value.is_object()))
      return argument_of(value);
    if (!tag.ends_with('s') || !value.is_array()) return {Kind::kOther};
    Argument list{Kind::kList};
    for (const Document& item : value) list.items.push_back(argument_of(tag.substr(0, tag.size() - 1), item));
    return list;
  }

  void read_operation(const Document& node) {
    Operation operation{.target = node.at("target")};
    if (operation.target.starts_with("torch.ops.")) operation.target.erase(0, std::strlen("torch.ops."));
    for (const Document& input : node.at("inputs"))
      operation.arguments.emplace_back(input.at("name"), argument_of(input.at("arg")));
    for (const Document& output : node.at("outputs")) {
      const Argument result = argument_of(output);
      operation.results = concatenated(std::move(operation.results),
                                       result.kind == Kind::kList ? result.items : std::vector{result});
    }
    operation.origin = origin_of(operation.target, node.at("metadata"));
    program_.operations.push_back(std::move(operation));
  }

  std::string constant_bytes(const std::string& name) {
    if (constants_.is_null()) constants_ = document("data/constants/model_constants_config.json");
    const Document& config = constants_.at("config").at(name);
    const TensorType type = config.at("use_pickle") ? TensorType{} : type_of(config.at("tensor_meta"));
    if (!type.is_representable())
      throw input_error("{}: the constant {} is not a plain tensor", path_.string(), name);
    const std::string_view storage = entry("data/constants/" + config.at("path_name").get<std::string>());
    const int width = size_of(*type.dtype);
    std::string bytes;
    for (int64_t flat = 0, count = max_elements(type.shape); flat < count; ++flat) {
      int64_t place = type.storage_offset.as_integer().value();
      for (int64_t dimension = std::ssize(type.shape), rest = flat; dimension-- > 0;
           rest /= type.shape[dimension]->payload) {
        place += rest % type.shape[dimension]->payload * type.strides.at(dimension).as_integer().value();
      }
      if (place < 0 || place >= std::ssize(storage) / width)
        throw input_error("{} is damaged: the constant {} is cut short", path_.string(), name);
      bytes += storage.substr(place * width, width);
    }
    return bytes;
  }

  void read_signature(const Document& signature) {
    const Document description = program_.description ? parsed(*program_.description) : Document::object();
    const std::vector<std::string> attributes =
        description.value("tensor_attributes", std::vector<std::string>());
    std::map<std::string, std::string> name_at_path;
    for (const Document& spec : signature.at("input_specs")) {
      const std::string& kind = spec.begin().key();
      const Document& fields = spec.begin().value();
      if (kind == "user_input" || kind == "constant_input") {
        program_.inputs.push_back(
            {Input::Kind::kUser, argument_of(fields.at(kind == "user_input" ? "arg" : "value"))});
      } else if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
        Input input{
            Input::Kind::kWeight, {Kind::kTensor, fields.at("arg").at("name")}, fields.at(kind + "_name")};
        if (kind == "tensor_constant" && std::ranges::find(attributes, input.path) == attributes.end()) {
          input.kind = Input::Kind::kConstant;
          input.data = constant_bytes(input.path);
        }
        name_at_path[input.path] = input.argument.text;
        program_.inputs.push_back(std::move(input));
      } else {
        throw input_error("{} takes an input of the kind '{}', which cannot be compiled", path_.string(),
                          kind);
      }
    }
    for (const Document& spec : signature.at("output_specs")) {
      const std::string& kind = spec.begin().key();
      const Document& fields = spec.begin().value();
      if (kind == "user_output") {
        program_.outputs.push_back({argument_of(fields.at("arg"))});
      } else if (kind.ends_with("_mutation")) {
        const std::string target = fields.at(replace_all(kind, "_mutation", "_name"));
        program_.outputs.push_back({{Kind::kTensor, fields.at("arg").at("name")},
                                    kind == "user_input_mutation" ? target : name_at_path.at(target)});
      } else {
        throw input_error("{} has an output of the kind '{}'. Export it for inference.", path_.string(),
                          kind);
      }
    }
  }

  void read_calling_convention(const Document& signature) {
    program_.arguments = nesting_of(parsed(signature.at("in_spec").get<std::string>()).at(1));
    program_.results = nesting_of(parsed(signature.at("out_spec").get<std::string>()).at(1));
    const Document names = signature.value("forward_arg_names", Document());
    if (names.is_array()) program_.argument_names = names;
  }

  Path path_;
  ZipArchive archive_;
  std::string root_;
  const Document* graph_ = nullptr;
  Document constants_;
  std::map<std::string, Expr> symbols_;
  Program program_;
};

}  // namespace

bool TensorType::is_representable() const {
  return dtype && std::ranges::all_of(shape, [](Expr extent) { return static_cast<bool>(extent); });
}

Program read_program(const Path& path) {
  try {
    return Reader(path).read();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw input_error("{} is damaged, or was written by a newer PyTorch ({}). Export the model again.",
                      path.string(), std::string(error.what()).substr(0, 200));
  }
}

}  // namespace fusewright::pt2
