#include "assist/agent/conversation.h"

#include <algorithm>
#include <array>

#include "jobs/fields.h"
#include "jobs/file_io.h"
#include "jobs/job.h"
#include "support/crypto.h"
#include "support/settings.h"

namespace fusewright {
namespace {

constexpr int kIdDigits = 8;
constexpr std::array<std::string_view, 3> kRoleNames = {"user", "assistant", "tool"};

Path conversation_file(const std::string& id) { return conversations_folder() / (id + ".json"); }

Json message_json(const ChatMessage& message) {
  Json json = {{"role", kRoleNames[static_cast<int>(message.role)]}, {"text", message.text}};
  for (const ToolCall& call : message.calls)
    json["calls"].push_back({{"id", call.id}, {"name", call.name}, {"arguments", call.arguments}});
  if (!message.reasoning.empty()) json["reasoning"] = message.reasoning;
  if (message.role == ChatMessage::Role::kTool)
    json.update({{"call_id", message.call_id}, {"failed", message.failed}});
  return json;
}

ChatMessage message_from(const Json& json) {
  const auto* role = std::ranges::find(kRoleNames, field<std::string>(json, "role"));
  if (role == kRoleNames.end()) throw input_error("a message has an unknown role");
  ChatMessage message{.role = static_cast<ChatMessage::Role>(role - kRoleNames.begin()),
                      .text = json.at("text"),
                      .reasoning = json.value("reasoning", ""),
                      .call_id = json.value("call_id", ""),
                      .failed = json.value("failed", false)};
  for (const Json& call : array_field(json, "calls"))
    message.calls.push_back({call.at("id"), call.at("name"), call.at("arguments")});
  return message;
}

Conversation conversation_from(const Json& json, const std::string& id) {
  if (field<int64_t>(json, "schema_version") != Conversation::kVersion)
    throw input_error("a newer Fusewright saved it; upgrade");
  Conversation conversation{.id = id,
                            .title = json.at("title"),
                            .folder = json.at("folder"),
                            .updated_ms = json.at("updated_ms"),
                            .tokens = {json.at("tokens").at("input"), json.at("tokens").at("output")}};
  if (json.contains("tools")) conversation.tools = json["tools"].get<std::vector<std::string>>();
  if (json.contains("corpora")) conversation.corpora = json["corpora"].get<std::vector<std::string>>();
  for (const Json& message : array_field(json, "messages"))
    conversation.messages.push_back(message_from(message));
  return conversation;
}

void check_saved(const std::string& id) {
  if (!is_hex(id, kIdDigits) || !std::filesystem::exists(conversation_file(id)))
    throw input_error("there is no conversation '{}'. `fusewright agent --list` shows them.", id);
}

}  // namespace

Path conversations_folder() { return data_folder() / "conversations"; }

Conversation Conversation::fresh() {
  Conversation conversation{.folder = std::filesystem::current_path()};
  do {
    conversation.id = random_hex(kIdDigits);
  } while (std::filesystem::exists(conversation_file(conversation.id)));
  return conversation;
}

Conversation Conversation::load(const std::string& id) {
  check_saved(id);
  const Path file = conversation_file(id);
  const Json json = parse_message(read_file(file), file.string());
  try {
    return conversation_from(json, id);
  } catch (const std::exception& error) {
    throw input_error("cannot open {}: {}", file.string(), error.what());
  }
}

std::vector<Conversation> Conversation::all(std::vector<std::string>& unreadable) {
  std::vector<Conversation> found;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(conversations_folder(), absent)) {
    if (entry.path().extension() != ".json") continue;
    try {
      found.push_back(load(entry.path().stem()));
    } catch (const Error& error) {
      unreadable.emplace_back(error.what());
    }
  }
  std::ranges::sort(found, std::greater(), &Conversation::updated_ms);
  return found;
}

void Conversation::save() {
  updated_ms = now_ms();
  Json json = {{"schema_version", kVersion},
               {"title", title},
               {"folder", folder},
               {"updated_ms", updated_ms},
               {"tokens", {{"input", tokens.input}, {"output", tokens.output}}},
               {"messages", Json::array()}};
  if (tools) json["tools"] = *tools;
  if (corpora) json["corpora"] = *corpora;
  for (const ChatMessage& message : messages) json["messages"].push_back(message_json(message));
  write_file(conversation_file(id), dump_json(json, 1) + "\n");
}

Descriptor Conversation::claim(const std::string& id) {
  create_private_folder(conversations_folder());
  Descriptor lock = lock_file(conversations_folder() / (id + ".lock"), false);
  if (!lock) throw input_error("conversation {} is open in another run of the agent", id);
  return lock;
}

void Conversation::close_open_calls() {
  size_t answered = 0;
  while (answered < messages.size() && messages.rbegin()[answered].role == ChatMessage::Role::kTool)
    ++answered;
  if (answered == messages.size()) return;
  const std::vector<ToolCall> calls = messages.rbegin()[answered].calls;
  for (size_t each = answered; each < calls.size(); ++each) {
    messages.push_back({.role = ChatMessage::Role::kTool,
                        .text = "The user stopped this call before it finished.",
                        .call_id = calls[each].id,
                        .failed = true});
  }
}

}  // namespace fusewright
