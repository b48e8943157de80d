#include "judge/read/test_cases.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "base/dtype.h"
#include "base/error.h"
#include "base/text.h"
#include "support/encoding.h"

namespace fusewright {
namespace {

constexpr size_t kMaxRank = 16;
constexpr double kMaxTensorBytes = 0x1p40;

std::string shown(const Json& value) { return shortened(dump_json(value), 60); }

// A number, also from within quotes.
std::optional<Json> as_number(const Json& value) {
  if (value.is_number()) return value;
  if (!value.is_string()) return std::nullopt;
  const std::string text(trim(value.get_ref<const std::string&>()));
  const auto whole_text_is = [&](auto& number) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size();
  };
  if (int64_t integer = 0; whole_text_is(integer)) return Json(integer);
  if (double real = 0; whole_text_is(real) && std::isfinite(real)) return Json(real);
  return std::nullopt;
}

double number_at(const Json& value, const std::string& place) {
  if (const auto number = as_number(value)) return *number;
  throw input_error("{} must be a number, not {}", place, shown(value));
}

Json without_quotes(const Json& value) {
  if (!value.is_structured()) return as_number(value).value_or(value);
  Json unquoted = value;
  for (Json& item : unquoted) item = without_quotes(item);
  return unquoted;
}

void allow_only(const Json& object, const std::vector<std::string>& keys, const std::string& place) {
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::count(keys, key) > 0 || key == "description" || key == "comment") continue;
    throw input_error("{}: unknown key '{}'. The keys here are {}.", place, key, join(keys, ", "));
  }
}

DType dtype_at(const Json& value, const std::string& place) {
  static const std::map<std::string, std::string> kOtherNames = {
      {"half", "float16"},  {"fp16", "float16"},   {"f16", "float16"},  {"bf16", "bfloat16"},
      {"float", "float32"}, {"fp32", "float32"},   {"f32", "float32"},  {"single", "float32"},
      {"fp64", "float64"},  {"double", "float64"}, {"f64", "float64"},  {"long", "int64"},
      {"i64", "int64"},     {"int", "int32"},      {"i32", "int32"},    {"short", "int16"},
      {"i8", "int8"},       {"u8", "uint8"},       {"boolean", "bool"}, {"fp8", "float8_e4m3fn"}};
  std::string name = value.is_string() ? to_lower(trim(value.get<std::string>())) : "";
  for (const std::string_view prefix : {"torch.", "np.", "numpy.", "tl."}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  const auto dtype = dtype_named(kOtherNames.contains(name) ? kOtherNames.at(name) : name);
  if (dtype && *dtype != DType::kIndex) return *dtype;
  throw input_error("{}: {} is not a dtype. Use one such as float32, float16, bfloat16, int64 or bool.",
                    place, shown(value));
}

std::vector<int64_t> shape_at(const Json& value, DType dtype, const std::string& place) {
  const Json sizes = as_number(value) ? Json::array({value}) : value;
  if (!sizes.is_array() || sizes.size() > kMaxRank) {
    throw input_error("{} must be a list of up to {} sizes, such as [32, 32], not {}", place, kMaxRank,
                      shown(value));
  }
  std::vector<int64_t> shape;
  double bytes = size_of(dtype);
  for (const Json& item : sizes) {
    const std::string here = fmt::format("{}[{}]", place, shape.size());
    const double size = number_at(item, here);
    if (size < 0 || size != std::floor(size)) {
      throw input_error("{} must be a whole number that is not negative, not {}", here, shown(item));
    }
    bytes *= std::max(size, 1.0);
    if (bytes > kMaxTensorBytes) {
      throw input_error("{}: a tensor of shape {} would take more than 1 TiB", place, shown(value));
    }
    shape.push_back(static_cast<int64_t>(size));
  }
  return shape;
}

Json input_at(const Json& value, const std::string& place) {
  if (!value.is_object()) return {{"value", without_quotes(value)}};
  allow_only(value, {"shape", "dtype", "low", "high", "value", "name"}, place);
  if (value.contains("value")) return {{"value", without_quotes(value["value"])}};
  if (!value.contains("shape")) throw input_error("{} needs a \"shape\", or a \"value\"", place);
  const DType dtype = dtype_at(value.value("dtype", Json("float32")), place + ".dtype");
  Json input = {{"shape", shape_at(value["shape"], dtype, place + ".shape")}, {"dtype", name_of(dtype)}};
  if (!value.contains("low") && !value.contains("high")) return input;
  if (!value.contains("high")) throw input_error("{} has \"low\", so it needs \"high\" too", place);
  input["low"] = number_at(value.value("low", Json(0)), place + ".low");
  input["high"] = number_at(value["high"], place + ".high");
  if (input["low"] >= input["high"]) throw input_error("{}: \"low\" must be less than \"high\"", place);
  return input;
}

std::optional<Tolerance> tolerance_in(const Json& object, const std::string& place) {
  if (object.value("rtol", Json()).is_null() && object.value("atol", Json()).is_null()) return std::nullopt;
  // One that is left out takes torch.allclose's default.
  const auto part = [&](const char* key, double otherwise) {
    const Json value = object.value(key, Json());
    const double number = value.is_null() ? otherwise : number_at(value, place + "." + key);
    if (number < 0) throw input_error("{}.{} must not be negative", place, key);
    return number;
  };
  return Tolerance{part("rtol", 1e-5), part("atol", 1e-8)};
}

TestCase case_at(const Json& object, const std::string& place, size_t index) {
  if (!object.is_object()) throw input_error("{} must be an object, not {}", place, shown(object));
  TestCase test_case{.place = place, .tolerance = tolerance_in(object, place)};
  if (object.contains("inputs") || object.contains("init_inputs")) {
    allow_only(object, {"name", "inputs", "init_inputs", "rtol", "atol"}, place);
    const Json inputs = object.value("inputs", Json());
    if (object.contains("inputs") && (!inputs.is_structured() || inputs.empty())) {
      throw input_error("{}.inputs must name at least one input, as {{\"x\": {{\"shape\": [8]}}}}", place);
    }
    for (const auto& [key, value] : inputs.items()) {
      test_case.inputs.push_back(input_at(value, fmt::format("{}.inputs.{}", place, key)));
    }
    test_case.init_inputs = without_quotes(object.value("init_inputs", Json()));
    if (object.contains("init_inputs") && !test_case.init_inputs.is_array()) {
      throw input_error("{}.init_inputs must be a list of the constructor's arguments", place);
    }
  } else {
    test_case.arguments = without_quotes(object);
    for (const char* key : {"name", "rtol", "atol", "description", "comment"}) test_case.arguments.erase(key);
  }
  const auto plain = [](const Json& value) {
    return value.is_string() ? value.get<std::string>() : shown(value);
  };
  test_case.name = !object.value("name", Json()).is_null()
                       ? plain(object["name"])
                       : join(test_case.arguments.items(), " ",
                              [&](const auto& item) { return item.key() + "=" + plain(item.value()); });
  if (test_case.name.empty()) test_case.name = fmt::format("case {}", index + 1);
  return test_case;
}

}  // namespace

void to_json(Json& json, const TestCase& test_case) {
  json = {{"name", test_case.name}, {"place", test_case.place}};
  if (!test_case.inputs.is_null()) json["inputs"] = test_case.inputs;
  if (!test_case.arguments.is_null()) json["arguments"] = test_case.arguments;
  if (!test_case.init_inputs.is_null()) json["init_inputs"] = test_case.init_inputs;
  if (const auto& rule = test_case.tolerance)
    json["tolerance"] = {{"rtol", rule->rtol}, {"atol", rule->atol}};
}

std::vector<TestCase> test_cases_from(const Json& document, const std::string& origin) {
  if (document.is_object() && document.contains("inputs")) return {case_at(document, origin, 0)};
  if (document.is_object()) allow_only(document, {"test_cases"}, origin);
  const Json list = document.is_object() ? document.value("test_cases", Json()) : document;
  if (!list.is_array() || list.empty()) {
    throw input_error("{} must hold a list of at least one case, alone or under \"test_cases\"", origin);
  }
  if (list.size() > kMaxTestCases) throw input_error("{} has more than {} cases", origin, kMaxTestCases);
  std::vector<TestCase> cases;
  for (const Json& object : list) {
    const std::string place =
        fmt::format("{}: {}[{}]", origin, document.is_object() ? "test_cases" : "", cases.size());
    cases.push_back(case_at(object, place, cases.size()));
  }
  return cases;
}

std::string read_small_text(const Path& path) {
  std::error_code unknown;
  if (std::filesystem::file_size(path, unknown) > kMaxCaseFileBytes && !unknown) {
    throw input_error("{} is larger than the limit of {} MiB", path.string(), kMaxCaseFileBytes >> 20);
  }
  std::string converted;
  return std::string(as_utf8(read_file(path), converted));
}

Json read_handwritten_json(const Path& path) {
  const std::string text = read_small_text(path);
  check_json_depth(text, path.string());
  // A repeated key would silently drop an input or a tolerance.
  std::vector<std::set<std::string>> keys;
  const auto refuse_repeats = [&](int /*depth*/, Json::parse_event_t event, Json& parsed) {
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(parsed.get<std::string>()).second) {
      throw input_error("{}: the key {} appears twice in one object", path.string(), shown(parsed));
    }
    return true;
  };
  const Json document =
      Json::parse(text, refuse_repeats, /*allow_exceptions=*/false, /*ignore_comments=*/true);
  return document.is_discarded() ? parse_json(text, path.string()) : document;
}

std::vector<TestCase> read_test_cases(const Path& path) {
  return test_cases_from(read_handwritten_json(path), path.string());
}

}  // namespace fusewright
