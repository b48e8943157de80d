#include "assist/llm/model_settings.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "jobs/run/sandbox.h"
#include "support/settings.h"

namespace fusewright {
namespace {

constexpr std::string_view kAnthropicHost = "api.anthropic.com", kOpenAiHost = "api.openai.com";

struct KeysFromEnvironment {
  std::optional<std::string> own = take_secret_variable(kModelKeyVariable);
  std::optional<std::string> anthropic = take_secret_variable("ANTHROPIC_API_KEY");
  std::optional<std::string> openai = take_secret_variable("OPENAI_API_KEY");
};

// A vendor's key goes only to that vendor.
std::string key_for(const Url& url, const KeysFromEnvironment& keys) {
  std::optional<std::string> key = keys.own;
  if (!key && url.scheme == "https" && url.host == kAnthropicHost) key = keys.anthropic;
  if (!key && url.scheme == "https" && url.host == kOpenAiHost) key = keys.openai;
  if (!key) key = setting("llm-key");
  std::string trimmed(trim(key.value_or("")));
  if (std::ranges::any_of(trimmed, [](unsigned char c) { return c <= ' ' || c >= 0x7F; }))
    throw input_error("the setting llm-key must be one word of ASCII");
  return trimmed;
}

double number_setting(std::string_view name, double fallback, double least) {
  const std::optional<std::string> given = setting(name);
  if (!given) return fallback;
  const std::string_view text = trim(*given);
  double value = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), value);
  if (failure != std::errc() || end != text.end() || !(value >= least && value <= 1e9))
    throw input_error("the setting {} takes a number from {} to 1e9, not '{}'", name, least, text);
  return value;
}

bool remove_suffix(std::string& text, std::string_view suffix) {
  const bool found = text.ends_with(suffix);
  if (found) text.resize(text.size() - suffix.size());
  return found;
}

void read_address(std::string_view address, ModelSettings& settings) {
  const bool is_http = address.starts_with("http://") || address.starts_with("https://");
  if (!is_http || address.find('@') != std::string_view::npos) {
    throw input_error(
        "the setting llm-url takes an address such as http://localhost:8080/v1. A key belongs in llm-key.");
  }
  settings.url = parse_url(address);
  settings.query = address.substr(std::min(address.find('?'), address.size()));
  const bool names_messages = remove_suffix(settings.url.path, "/messages");
  if (!names_messages && !remove_suffix(settings.url.path, "/chat/completions") && settings.url.path.empty())
    settings.url.path = "/v1";
  const bool looks_anthropic = names_messages || settings.url.host == kAnthropicHost;
  const std::string api = to_lower(setting("llm-api").value_or(looks_anthropic ? "anthropic" : "openai"));
  if (api != "openai" && api != "anthropic")
    throw input_error("the setting llm-api takes openai or anthropic, not '{}'", api);
  settings.api = api == "openai" ? ModelSettings::Api::kOpenAi : ModelSettings::Api::kAnthropic;
}

}  // namespace

std::optional<ModelSettings> ModelSettings::find() {
  static const KeysFromEnvironment keys;
  const std::optional<std::string> address = setting("llm-url");
  if (!address) return std::nullopt;
  ModelSettings settings;
  read_address(trim(*address), settings);
  settings.model = setting("llm-model").value_or("");
  settings.key = key_for(settings.url, keys);
  settings.context_tokens = static_cast<int64_t>(number_setting("llm-context", 65536, 512));
  const auto usual_reply = static_cast<double>(std::min<int64_t>(16384, settings.context_tokens / 4));
  settings.reply_tokens = static_cast<int64_t>(number_setting("llm-max-tokens", usual_reply, 1));
  settings.silence_seconds = number_setting("llm-timeout", 300, 0.1);
  if (settings.reply_tokens >= settings.context_tokens) {
    throw input_error("the setting llm-max-tokens ({}) must be less than llm-context ({})",
                      settings.reply_tokens, settings.context_tokens);
  }
  return settings;
}

ModelSettings ModelSettings::require() {
  if (std::optional<ModelSettings> settings = find()) return *settings;
  throw environment_error(
      "no language model is configured. Name one in {}:\n"
      "  llm-url = \"http://localhost:8080/v1\"  # llama.cpp, vLLM, Ollama, or a hosted API\n"
      "  llm-model = \"NAME\"\n"
      "or in FUSEWRIGHT_LLM_URL and FUSEWRIGHT_LLM_MODEL. A key, if the server wants one, goes in {}.",
      (config_folder() / "config.toml").string(), kModelKeyVariable);
}

std::string ModelSettings::name() const { return model.empty() ? url.authority() : model; }

std::string ModelSettings::without_key(std::string_view text) const {
  return has_secret() ? replace_all(text, key, "[key]") : std::string(text);
}

}  // namespace fusewright
