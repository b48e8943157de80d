#include "assist/llm/context.h"

#include <fmt/core.h>

#include <algorithm>

namespace fusewright {
namespace {

constexpr size_t kStubBytes = 400;
constexpr size_t kGapNoticeBytes = 48;
constexpr size_t kFramingBytes = 24;

size_t message_bytes(const ChatMessage& message) {
  size_t bytes = kFramingBytes + message.text.size();
  for (const ToolCall& call : message.calls)
    bytes += kFramingBytes + call.name.size() + call.arguments.size();
  return bytes;
}

size_t character_start(std::string_view text, size_t at) {
  while (at > 0 && at < text.size() && (text[at] & 0xC0) == 0x80) --at;
  return at;
}

size_t last_with_role(const std::vector<ChatMessage>& messages, ChatMessage::Role role) {
  size_t last = messages.size() - 1;
  while (last > 0 && messages[last].role != role) --last;
  return last;
}

// An exchange is an assistant's message and all that follows it before the next. Dropping whole ones keeps
// the roles alternating, which some chat templates insist on.
void drop_oldest_exchanges(std::vector<ChatMessage>& messages, size_t excess) {
  const size_t last_reply = last_with_role(messages, ChatMessage::Role::kAssistant);
  const size_t last_request = last_with_role(messages, ChatMessage::Role::kUser);
  size_t end = 1;
  for (size_t saved = 0; end < last_reply; ++end) {
    if (saved >= excess && messages[end].role == ChatMessage::Role::kAssistant) break;
    if (end != last_request) saved += message_bytes(messages[end]);
  }
  if (end == 1) return;
  messages[0].text += "\n\n[Earlier messages are left out.]";
  if (last_request > 0 && last_request < end) messages[0].text += "\n\n" + messages[last_request].text;
  messages.erase(messages.begin() + 1, messages.begin() + end);
}

}  // namespace

size_t request_bytes(const ChatRequest& request) {
  size_t bytes = request.system.size();
  for (const ToolSpec& tool : request.tools)
    bytes += kFramingBytes + tool.name.size() + tool.description.size() + tool.schema.size();
  for (const ChatMessage& message : request.messages) bytes += message_bytes(message);
  return bytes;
}

ChatRequest fitted_to(ChatRequest request, size_t bytes) {
  std::vector<ChatMessage>& messages = request.messages;
  if (messages.empty()) return request;
  size_t total = request_bytes(request);
  const auto shorten = [&](ChatMessage& message, size_t limit) {
    total -= message.text.size();
    message.text = without_middle(message.text, limit);
    total += message.text.size();
  };
  const size_t last_reply = last_with_role(messages, ChatMessage::Role::kAssistant);
  for (size_t each = 0; each < last_reply && total > bytes; ++each) {
    if (messages[each].role == ChatMessage::Role::kTool) shorten(messages[each], kStubBytes);
  }
  if (total > bytes) drop_oldest_exchanges(messages, total - bytes);
  for (total = request_bytes(request); total > bytes;) {
    ChatMessage& longest =
        *std::ranges::max_element(messages, {}, [](const ChatMessage& one) { return one.text.size(); });
    const size_t size = longest.text.size();
    if (size <= kStubBytes) break;
    shorten(longest, std::max(kStubBytes, size - std::min(total - bytes, size / 2)));
  }
  return request;
}

std::string without_middle(std::string_view text, size_t limit) {
  if (text.size() <= limit) return std::string(text);
  const size_t kept = limit - std::min(limit, kGapNoticeBytes);
  const size_t head = character_start(text, kept / 2), tail = character_start(text, text.size() - kept / 2);
  return fmt::format("{}\n[{} bytes are left out]\n{}", text.substr(0, head), tail - head, text.substr(tail));
}

}  // namespace fusewright
