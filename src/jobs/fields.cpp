#include "jobs/fields.h"

#include <vector>

namespace fusewright {
namespace {

template <Json::value_t kType>
const Json& structured_field(const Json& object, const std::string& key) {
  static const Json empty(kType);
  if (!object.is_object()) throw input_error("expected an object with '{}', not {}", key, object.type_name());
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return empty;
  if (found->type() != empty.type()) throw input_error("'{}' must be an {}", key, empty.type_name());
  return *found;
}

}  // namespace

const Json& array_field(const Json& object, const std::string& key) {
  return structured_field<Json::value_t::array>(object, key);
}

const Json& object_field(const Json& object, const std::string& key) {
  return structured_field<Json::value_t::object>(object, key);
}

Json parse_message(std::string_view text, std::string_view origin) {
  constexpr int kMaxKeys = 10'000;
  std::vector<int> key_counts;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && key_counts.size() <= kMaxJsonDepth; ++i) {
    const char c = text[i];
    if (in_string) {
      i += c == '\\';
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '{') {
      key_counts.push_back(0);
    } else if (c == '}' && !key_counts.empty()) {
      key_counts.pop_back();
    } else if (c == ':' && !key_counts.empty() && ++key_counts.back() > kMaxKeys) {
      throw input_error("{}: an object has more than {} keys", origin, kMaxKeys);
    }
  }
  return parse_json(text, origin);
}

}  // namespace fusewright
