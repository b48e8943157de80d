#include "pipeline/definition/definition.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "package/python_syntax.h"
#include "support/encoding.h"

namespace fusewright {
namespace {

constexpr size_t kMaxTensors = 32, kMaxDimensions = 16, kMaxExamples = 16, kMaxReferenceBytes = 256 << 10;
constexpr int64_t kMaxExtent = int64_t{1} << 40, kMaxIterations = 100;

using Sizes = std::map<std::string, int64_t>;

// Thrown while one field is read, so that the others are still checked.
struct FieldError {
  std::string message;
  std::string field;  // If it is not the one being read.
};

std::string as_typed(const Json& value) { return shortened(dump_json(value), 60); }

const Json& member(const Json& object, const std::string& key) {
  static const Json absent;
  return object.is_object() && object.contains(key) ? object[key] : absent;
}

const Json& list_at(const Json& object, const std::string& key, size_t most) {
  const Json& list = member(object, key);
  if (!list.is_null() && (!list.is_array() || list.size() > most))
    throw FieldError{fmt::format("must be a list of at most {}", most)};
  return list;
}

template <class Number>
std::optional<Number> number_in(const Json& value) {
  std::string text = value.is_string() ? std::string(trim(value.get<std::string>())) : dump_json(value);
  if (text.ends_with(".0")) text.resize(text.size() - 2);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(number)) return std::nullopt;
  return number;
}

int64_t count_in(const Json& value, int64_t most) {
  const auto count = number_in<int64_t>(value);
  if (!count || *count < 1 || *count > most)
    throw FieldError{fmt::format("must be a whole number from 1 to {}, not {}", most, as_typed(value))};
  return *count;
}

std::string text_in(const Json& value, size_t most_bytes) {
  if (value.is_null()) return "";
  if (!value.is_string()) throw FieldError{"must be text, not " + as_typed(value)};
  const auto& text = value.get_ref<const std::string&>();
  if (text.size() > most_bytes) throw FieldError{fmt::format("may have at most {} bytes", most_bytes)};
  if (text.find('\0') != std::string::npos) throw FieldError{"holds a NUL"};
  return replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
}

std::string identifier_in(const Json& value) {
  // The generated files use these.
  static const std::set<std::string> taken = {"torch", "nn",       "F",          "math",     "self",
                                              "Model", "ModelNew", "importlib",  "sys",      "functools",
                                              "tuple", "super",    "isinstance", "SCENARIO", "SCENARIOS"};
  std::string name(trim(text_in(value, 64)));
  if (name.empty()) throw FieldError{"is needed"};
  if (!python::is_identifier(name) || name.starts_with('_'))
    throw FieldError{"must be a Python name: a letter, then letters, digits or _, and no keyword"};
  if (taken.contains(name)) throw FieldError{fmt::format("cannot be {}, which generated code uses", name)};
  return name;
}

DType dtype_in(const Json& value) {
  std::string name = to_lower(trim(text_in(value, 64)));
  if (name.starts_with("torch.")) name.erase(0, 6);
  const auto dtype = dtype_named(name);
  if (dtype && *dtype != DType::kIndex) return *dtype;
  throw FieldError{as_typed(value) + " is not a dtype; use one such as float32, float16, bfloat16 or int64"};
}

// A number, a size's name, or such terms joined by * and /.
int64_t extent_in(const Json& value, const Sizes& sizes) {
  const std::string text = value.is_string() ? replace_all(text_in(value, 200), "//", "/") : as_typed(value);
  int64_t extent = 1;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of("*/", start), text.size());
    const std::string term(trim(std::string_view(text).substr(start, end - start)));
    if (python::is_identifier(term) && !sizes.contains(term))
      throw FieldError{fmt::format("uses the size {}, which the scenarios do not give", term)};
    const auto factor = sizes.contains(term) ? sizes.at(term) : number_in<int64_t>(term);
    if (!factor || *factor < 1)
      throw FieldError{as_typed(value) + " is not a size; write one such as 128, rows or hidden/2"};
    if (start > 0 && text[start - 1] == '/') {
      if (extent % *factor != 0) throw FieldError{fmt::format("{} does not divide evenly", as_typed(value))};
      extent /= *factor;
    } else if (*factor > kMaxExtent / extent) {
      throw FieldError{as_typed(value) + " is too large"};
    } else {
      extent *= *factor;
    }
    start = end + 1;
  }
  return extent;
}

std::vector<int64_t> shape_in(const Json& value, const Sizes& sizes) {
  if (!value.is_array() || value.size() > kMaxDimensions)
    throw FieldError{
        fmt::format(R"(must be a list of up to {} sizes, such as ["rows", 128])", kMaxDimensions)};
  std::vector<int64_t> shape;
  double elements = 1;
  for (const Json& extent : value) elements *= shape.emplace_back(extent_in(extent, sizes));
  if (elements > 0x1p37) throw FieldError{"has over 2^37 elements"};
  return shape;
}

class DefinitionReader {
 public:
  DefinitionReader(const Json& document, std::vector<FieldFault>& faults)
      : document_(document), faults_(faults) {}

  Definition read() {
    if (!checked("definition_version", [&] { read_version(); })) return {};
    allow_keys(document_, "",
               {"definition_version", "name", "kind", "description", "reference", "inputs", "outputs",
                "scenarios", "backend", "max_iterations", "examples"});
    checked("name", [&] { result_.name = identifier_in(member(document_, "name")); });
    checked("kind", [&] { text_in(member(document_, "kind"), 64); });
    checked("description", [&] { result_.description = text_in(member(document_, "description"), 8192); });
    checked("reference", [&] { read_reference(); });
    checked("backend", [&] { read_backend(); });
    checked("max_iterations", [&] {
      const Json& most = member(document_, "max_iterations");
      result_.max_iterations = most.is_null() ? 5 : count_in(most, kMaxIterations);
    });
    checked("examples", [&] { read_examples(); });
    const bool has_inputs = checked("inputs", [&] { read_input_names(); });
    if (checked("outputs", [&] { names_of("outputs", {"name", "shape"}); }) && has_inputs)
      checked("scenarios.sizes", [&] { read_scenarios(); });
    return result_;
  }

 private:
  // A field keeps its first fault, since each scenario would find it again.
  template <class Read>
  bool checked(const std::string& field, const Read& read) {
    try {
      read();
      return true;
    } catch (const FieldError& error) {
      const std::string& at = error.field.empty() ? field : error.field;
      if (std::ranges::count(faults_, at, &FieldFault::field) == 0) faults_.push_back({at, error.message});
      return false;
    }
  }

  void allow_keys(const Json& object, const std::string& prefix, const std::vector<std::string>& keys) {
    for (auto item = object.begin(); object.is_object() && item != object.end(); ++item) {
      if (std::ranges::count(keys, item.key()) > 0 || item.key() == "description") continue;
      faults_.push_back(
          {prefix + shortened(item.key(), 60), "is not a field; these are: " + join(keys, ", ")});
      return;
    }
  }

  void read_version() const {
    const auto version = number_in<int64_t>(member(document_, "definition_version"));
    if (!version || *version < 1)
      throw FieldError{fmt::format(R"(is needed: a definition is an object with "definition_version": {})",
                                   kDefinitionVersion)};
    if (*version > kDefinitionVersion)
      throw FieldError{
          fmt::format("is {}, and this Fusewright knows only {}: upgrade it", *version, kDefinitionVersion)};
  }

  void read_backend() {
    result_.backend = to_lower(trim(text_in(member(document_, "backend"), 64)));
    if (result_.backend.empty()) result_.backend = "triton";
    if (result_.backend != "triton" && result_.backend != "cuda" && result_.backend != "cpu")
      throw FieldError{"must be triton, cuda or cpu"};
  }

  void read_examples() {
    for (const Json& example : list_at(document_, "examples", kMaxExamples)) {
      const std::string text = text_in(member(example, "text"), 16 << 10);
      if (text.empty()) throw FieldError{R"(must each be an object with a "text")"};
      result_.examples.push_back(fmt::format("{} ({})\n{}", text_in(member(example, "source"), 2048),
                                             text_in(member(example, "licence"), 256), text));
    }
  }

  void read_reference() {
    result_.reference = trim(text_in(member(document_, "reference"), kMaxReferenceBytes));
    if (result_.reference.empty())
      throw FieldError{"is needed: a PyTorch expression, a function or a model file"};
    for (const std::string& line : split(result_.reference, '\n')) {
      const std::string head = line.substr(0, line.find_first_of("(:="));
      if (trim(head) == "class Model" || (head.starts_with("Model") && trim(head) == "Model")) {
        result_.form = ReferenceForm::kModel;
        return;
      }
      if (!line.starts_with("def ") || (!result_.function.empty() && result_.function == result_.name))
        continue;
      result_.form = ReferenceForm::kFunction;
      result_.function = trim(head.substr(4));
    }
    if (result_.form == ReferenceForm::kExpression &&
        (result_.reference.starts_with("import ") || result_.reference.starts_with("from ") ||
         result_.reference.starts_with("class ") || result_.reference.starts_with("return "))) {
      throw FieldError{"must be one expression, or code that defines a function or a class named Model"};
    }
  }

  std::vector<std::string> names_of(const std::string& key, const std::vector<std::string>& keys) {
    std::vector<std::string> names;
    for (const Json& tensor : list_at(document_, key, kMaxTensors)) {
      const std::string place = fmt::format("{}[{}].", key, names.size());
      allow_keys(tensor, place, keys);
      std::string name;
      checked(place + "name", [&] {
        name = identifier_in(member(tensor, "name"));
        if (std::ranges::count(names, name) > 0) throw FieldError{"is given twice"};
        if (key == "inputs" && name == result_.function) throw FieldError{"is the function's own name"};
      });
      names.push_back(name);
    }
    return names;
  }

  void read_input_names() {
    result_.input_names = names_of("inputs", {"name", "shape", "dtype", "low", "high"});
    if (result_.input_names.empty() && result_.form != ReferenceForm::kModel)
      throw FieldError{"must list at least one, unless the reference is a model file with get_inputs()"};
  }

  void read_scenarios() {
    const Json& scenarios = member(document_, "scenarios");
    if (!scenarios.is_null() && !scenarios.is_object())
      throw FieldError{R"(must be an object with "sizes" and "dtypes")", "scenarios"};
    allow_keys(scenarios, "scenarios.", {"sizes", "dtypes"});
    Json rows = list_at(scenarios, "sizes", kMaxScenarios);
    if (result_.makes_own_inputs()) {
      if (!rows.empty()) throw FieldError{"need inputs to apply to"};
      Scenario& own = result_.scenarios.emplace_back(Scenario{.name = "get_inputs"});
      return add_outputs(own, {});
    }
    std::vector<DType> dtypes;
    checked("scenarios.dtypes", [&] { dtypes = read_dtypes(scenarios); });
    if (dtypes.empty()) dtypes = {DType::kF32};
    if (rows.empty()) rows = Json::array({Json::object()});
    if (rows.size() * dtypes.size() > kMaxScenarios)
      throw FieldError{fmt::format("with the dtypes make {} scenarios; the most is {}",
                                   rows.size() * dtypes.size(), kMaxScenarios)};
    for (size_t row = 0; row < rows.size(); ++row) {
      const std::string place = fmt::format("scenarios.sizes[{}]", row);
      checked(place, [&] { add_scenarios(rows[row], place, dtypes); });
    }
  }

  std::vector<DType> read_dtypes(const Json& scenarios) const {
    const Json& names = list_at(scenarios, "dtypes", kMaxScenarios);
    if (names.is_array() && names.empty()) throw FieldError{"must have at least one"};
    std::vector<DType> dtypes;
    for (const Json& name : names) {
      if (std::ranges::count(dtypes, dtype_in(name)) > 0)
        throw FieldError{as_typed(name) + " is given twice"};
      dtypes.push_back(dtype_in(name));
    }
    return dtypes;
  }

  void add_scenarios(const Json& row, const std::string& place, const std::vector<DType>& dtypes) {
    if (!row.is_object() || row.size() > 32)
      throw FieldError{R"(must name up to 32 sizes, as {"rows": 128})"};
    Sizes sizes;
    std::string label;
    bool is_whole = true;
    for (auto size = row.begin(); size != row.end(); ++size) {
      if (!python::is_identifier(size.key()) || size.key().size() > 64)
        throw FieldError{as_typed(size.key()) + " is not a name for a size"};
      is_whole &= checked(place + "." + size.key(), [&] { sizes[size.key()] = count_in(*size, kMaxExtent); });
      label += fmt::format("{}={}, ", size.key(), sizes[size.key()]);
    }
    for (size_t each = 0; is_whole && each < dtypes.size(); ++each) {
      Scenario scenario{.name = label + std::string(name_of(dtypes[each]))};
      for (size_t input = 0; input < result_.input_names.size(); ++input)
        scenario.inputs.push_back(read_input(input, sizes, dtypes[each]));
      add_outputs(scenario, sizes);
      if (faults_.empty()) check_distinct(scenario);
      result_.scenarios.push_back(std::move(scenario));
    }
  }

  // The kernel file tells its scenarios apart by their inputs.
  void check_distinct(const Scenario& scenario) const {
    const auto alike = [](const ScenarioInput& a, const ScenarioInput& b) {
      return a.shape == b.shape && a.dtype == b.dtype;
    };
    for (const Scenario& earlier : result_.scenarios) {
      if (std::ranges::equal(earlier.inputs, scenario.inputs, alike))
        throw FieldError{
            fmt::format("gives the same inputs twice: ({}) and ({})", earlier.name, scenario.name)};
    }
  }

  ScenarioInput read_input(size_t index, const Sizes& sizes, DType scenario_dtype) {
    const Json& given = document_["inputs"][index];
    const std::string place = fmt::format("inputs[{}].", index);
    ScenarioInput input{.name = result_.input_names[index], .dtype = scenario_dtype};
    checked(place + "shape", [&] { input.shape = shape_in(member(given, "shape"), sizes); });
    if (!member(given, "dtype").is_null())
      checked(place + "dtype", [&] { input.dtype = dtype_in(given["dtype"]); });
    const auto bound = [&](const char* key) {
      double value = 0;
      if (member(given, key).is_null()) return value;
      checked(place + key, [&] {
        const auto number = number_in<double>(given[key]);
        value = number ? *number : static_cast<double>(extent_in(given[key], sizes));
        if (!is_float(input.dtype) && (value != std::floor(value) || value < lowest_integer(input.dtype) ||
                                       value - 1 > highest_integer(input.dtype))) {
          throw FieldError{fmt::format("must be a whole number in the range of {}", name_of(input.dtype))};
        }
      });
      return value;
    };
    if (member(given, "low").is_null() && member(given, "high").is_null()) return input;
    input.range = {bound("low"), bound("high")};
    checked(place + "high", [&] {
      if (member(given, "high").is_null()) throw FieldError{"is needed with low"};
      if (input.range->first >= input.range->second) throw FieldError{"must be more than low"};
    });
    return input;
  }

  void add_outputs(Scenario& scenario, const Sizes& sizes) {
    for (const Json& output : member(document_, "outputs")) {
      const std::string field = fmt::format("outputs[{}].shape", scenario.output_shapes.size());
      auto& shape = scenario.output_shapes.emplace_back();
      if (!member(output, "shape").is_null())
        checked(field, [&] { shape = shape_in(output["shape"], sizes); });
    }
  }

  const Json& document_;
  std::vector<FieldFault>& faults_;
  Definition result_;
};

}  // namespace

Definition check_definition(const Json& document, std::vector<FieldFault>& faults) {
  return DefinitionReader(document, faults).read();
}

Definition definition_from(const Json& document, const std::string& origin) {
  std::vector<FieldFault> faults;
  Definition definition = check_definition(document, faults);
  if (!faults.empty()) refuse_definition(faults, origin);
  return definition;
}

void refuse_definition(const std::vector<FieldFault>& faults, const std::string& origin) {
  throw input_error("{}", printable(join(faults, "\n", [&](const FieldFault& fault) {
                      return fmt::format("{}: {}: {}", origin, fault.field, fault.message);
                    })));
}

}  // namespace fusewright
