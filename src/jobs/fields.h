#pragma once

#include <optional>
#include <string>
#include <type_traits>

#include "base/error.h"
#include "base/json.h"

namespace fusewright {

// A field of a JSON object that came from outside. Without a fallback it must be there.
template <class Value>
Value field(const Json& object, const std::string& key, const std::optional<Value>& fallback = std::nullopt) {
  if (!object.is_object()) throw input_error("expected an object with '{}', not {}", key, object.type_name());
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) {
    if (!fallback) throw input_error("'{}' is missing", key);
    return *fallback;
  }
  if constexpr (std::is_same_v<Value, bool>) {
    if (!found->is_boolean()) throw input_error("'{}' must be true or false", key);
  } else if constexpr (std::is_integral_v<Value>) {
    if (!found->is_number_integer()) throw input_error("'{}' must be a whole number", key);
  } else {
    if (!found->is_string()) throw input_error("'{}' must be a string", key);
    if (found->get_ref<const std::string&>().find('\0') != std::string::npos)
      throw input_error("'{}' holds a NUL", key);
  }
  return found->get<Value>();
}

// These two are empty when the field is absent.
const Json& array_field(const Json& object, const std::string& key);
const Json& object_field(const Json& object, const std::string& key);

// parse_json, and a limit on the keys of one object, since reading them takes quadratic time.
Json parse_message(std::string_view text, std::string_view origin);

}  // namespace fusewright
