#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/url.h"

namespace fusewright {

inline constexpr const char* kModelKeyVariable = "FUSEWRIGHT_LLM_KEY";

// The llm-* settings of docs/agent.md.
struct ModelSettings {
  enum class Api { kOpenAi, kAnthropic };

  Url url;  // Its path is the API's root, such as /v1.
  std::string query;
  Api api = Api::kOpenAi;
  std::string model;  // May be empty, for a server that has only one.
  std::string key;
  int64_t context_tokens = 0;
  int64_t reply_tokens = 0;
  double silence_seconds = 0;

  // Nothing if no model is configured. Throws an input error for a setting that is malformed.
  // The first call moves keys out of the environment, so that no child inherits them: make it before
  // starting threads.
  static std::optional<ModelSettings> find();

  // The same, but with no model it throws an error that says how to set one.
  static ModelSettings require();

  std::string name() const;  // For reports: the model's, or else the server's.

  // A key this short is a placeholder such as "ollama", and hiding it would damage ordinary text.
  bool has_secret() const { return key.size() >= 12; }
  std::string without_key(std::string_view text) const;
};

}  // namespace fusewright
