#include "registry/command.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "support/settings.h"

namespace fusewright {
namespace {

template <class Number>
std::optional<Number> parse_whole_text(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

template <class Number>
Json numeric_value(const Option& option, const std::string& text, const std::string& place) {
  const std::optional<Number> value = parse_whole_text<Number>(trim(text));
  if (!value) {
    throw input_error("{} takes {}, not '{}'", place,
                      std::is_integral_v<Number> ? "a whole number" : "a number", text);
  }
  if (option.minimum && *value < *option.minimum) {
    throw input_error("{} must be at least {}, not {}", place, *option.minimum, text);
  }
  return *value;
}

Json single_value(const Option& option, const Json& value, const std::string& place) {
  if (value.is_structured()) throw input_error("{} takes one value, not {}", place, dump_json(value));
  std::string text = value.is_string() ? value.get<std::string>() : dump_json(value);
  switch (option.kind) {
    case OptionKind::kFlag:
      if (const std::string word = to_lower(text);
          word == "true" || word == "1" || word == "false" || word == "0") {
        return word == "true" || word == "1";
      }
      throw input_error("{} takes true or false, not '{}'", place, text);
    case OptionKind::kInteger:
      return numeric_value<int64_t>(option, text, place);
    case OptionKind::kNumber:
      return numeric_value<double>(option, text, place);
    case OptionKind::kChoice:
      if (std::ranges::count(option.choices, text) > 0) return text;
      throw input_error("{} takes {}, not '{}'", place, join(option.choices, " or "), text);
    case OptionKind::kText:
      return text;
    default:
      if (text.empty()) throw input_error("{} takes a path, but it is empty", place);
      return text;
  }
}

Json typed_value(const Option& option, const Json& value, const std::string& place) {
  if (!option.repeated) return single_value(option, value, place);
  Json values = Json::array();
  for (const Json& item : value.is_array() ? value : Json::array({value})) {
    values.push_back(single_value(option, item, place));
  }
  return values;
}

std::string spelling(const Option& option) {
  if (!option.positional) return "--" + option.name;
  return option.value_name.empty() ? option.name : option.value_name;
}

// Adds what `values` lacks. `origin` names a file, or is empty for options given directly.
void merge_options(const Command& command, const Json& source, const std::string& origin, Json& values) {
  if (!source.is_object()) throw input_error("the options of {} must be an object", command.name);
  for (const auto& [key, value] : source.items()) {
    const auto option = std::ranges::find(command.options, replace_all(key, "_", "-"), &Option::name);
    if (option == command.options.end()) {
      throw input_error("{}{} has no option '{}'; it has {}", origin, command.name, key,
                        join(command.options, ", ", [](const Option& known) { return known.name; }));
    }
    if (value.is_null() || values.contains(option->name)) continue;
    values[option->name] = typed_value(*option, value, origin.empty() ? spelling(*option) : origin + key);
  }
}

}  // namespace

const Json& Arguments::at(const std::string& name) const {
  FUSEWRIGHT_CHECK(has(name), "option {} has no value", name);
  return values_[name];
}

bool Arguments::flag(const std::string& name) const { return has(name) && at(name).get<bool>(); }
std::string Arguments::text(const std::string& name) const { return at(name).get<std::string>(); }
int64_t Arguments::integer(const std::string& name) const { return at(name).get<int64_t>(); }
double Arguments::number(const std::string& name) const { return at(name).get<double>(); }

std::optional<Path> Arguments::optional_path(const std::string& name) const {
  return has(name) ? std::optional(path(name)) : std::nullopt;
}

std::vector<std::string> Arguments::texts(const std::string& name) const {
  return has(name) ? at(name).get<std::vector<std::string>>() : std::vector<std::string>();
}

Arguments resolve_arguments(const Command& command, const Json& given) {
  Json values = Json::object();
  merge_options(command, given, "", values);
  if (values.contains("config")) {
    const std::string file = values["config"];
    merge_options(command, read_toml(file), file + ": ", values);
    values.erase("config");
  }
  for (const Option& option : command.options) {
    if (values.contains(option.name)) continue;
    if (const auto configured = option.from_settings ? setting(option.name) : std::nullopt) {
      values[option.name] = typed_value(option, *configured, "the setting " + option.name);
    } else if (!option.default_value.empty()) {
      values[option.name] = typed_value(option, option.default_value, spelling(option));
    } else if (option.required) {
      throw input_error("{} needs {}. For example:\n  {}", command.name, spelling(option), command.example);
    }
  }
  return Arguments(std::move(values));
}

}  // namespace fusewright
