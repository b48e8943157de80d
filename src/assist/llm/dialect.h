#pragma once

// What differs between the two APIs: how a request is spelled, and how a streamed reply is.

#include <string>

#include "assist/llm/chat.h"
#include "assist/llm/model_settings.h"
#include "base/json_fwd.h"
#include "support/http_client.h"

namespace fusewright {

class ChatDialect {
 public:
  virtual ~ChatDialect() = default;

  virtual HttpRequest request(const ChatRequest& chat) const = 0;

  // Adds an event to `reply`. Throws a Json::exception if it is malformed.
  virtual void read_event(const Json& event) = 0;

  ChatReply reply;
  bool is_complete = false;
  size_t thought_bytes = 0;  // Of reasoning, which is not shown.
};

std::unique_ptr<ChatDialect> openai_dialect(const ModelSettings& settings, bool limits_completion_tokens);
std::unique_ptr<ChatDialect> anthropic_dialect(const ModelSettings& settings);

}  // namespace fusewright
