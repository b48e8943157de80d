#pragma once

// One client for OpenAI-compatible servers and Anthropic's Messages API:
//
//   LanguageModel model(ModelSettings::require());  // ModelSettings::find() says whether there is one.
//   const ChatReply reply = model.complete({.messages = {{.text = "Hello"}}});

#include <functional>
#include <stop_token>
#include <string_view>

#include "assist/llm/chat.h"
#include "assist/llm/model_settings.h"

namespace fusewright {

// Thrown by work whose stop token was triggered.
struct Stopped {};

struct ChatListener {
  std::function<void(std::string_view piece)> on_text;
  std::function<void(std::string_view why)> on_retry;  // Any text so far is void.
  std::stop_token stop;
};

// For one thread at a time.
class LanguageModel {
 public:
  static constexpr int kAttempts = 4;
  static constexpr double kLongestRetrySeconds = 120;

  explicit LanguageModel(ModelSettings settings);

  const ModelSettings& settings() const { return settings_; }

  // Sends as much of the conversation as fits, and retries what may pass. The reply has text or calls.
  // Throws Stopped, or an Error that says what to do. The key is in no prompt, reply or error.
  ChatReply complete(const ChatRequest& request, const ChatListener& listener = {});

  // About how many bytes of a request fit beside a reply.
  size_t room_bytes() const { return room_bytes_; }

 private:
  ModelSettings settings_;
  size_t room_bytes_;
  bool limits_completion_tokens_ = false;  // OpenAI's reasoning models refuse "max_tokens".
};

}  // namespace fusewright
