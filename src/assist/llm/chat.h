#pragma once

// A conversation with a language model, in no provider's spelling.

#include <cstdint>
#include <string>
#include <vector>

namespace fusewright {

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // As the model wrote them, which may not be JSON.
};

struct ChatMessage {
  enum class Role { kUser, kAssistant, kTool };

  Role role = Role::kUser;
  std::string text;
  std::vector<ToolCall> calls;  // An assistant's. Each must be followed by a tool's message.
  std::string reasoning;        // An assistant's signed thoughts, which Anthropic's API wants back.
  std::string call_id;          // The call that a tool's message answers.
  bool failed = false;          // Whether that call failed.
};

struct ToolSpec {
  std::string name;
  std::string description;
  std::string schema;  // A JSON Schema of its arguments.
};

struct ChatRequest {
  std::string system;
  std::vector<ChatMessage> messages;
  std::vector<ToolSpec> tools;
};

// As the server counted them; zero if it does not say.
struct TokenCount {
  int64_t input = 0;
  int64_t output = 0;

  TokenCount& operator+=(const TokenCount& more) {
    input += more.input;
    output += more.output;
    return *this;
  }
};

struct ChatReply {
  ChatMessage message{.role = ChatMessage::Role::kAssistant};
  TokenCount tokens;
  bool cut_short = false;  // It reached llm-max-tokens.
};

}  // namespace fusewright
