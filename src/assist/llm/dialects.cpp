#include <map>

#include "assist/llm/dialect.h"
#include "base/json.h"
#include "base/text.h"
#include "jobs/fields.h"

namespace fusewright {
namespace {

using Role = ChatMessage::Role;

std::string string_at(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? "" : found->get<std::string>();
}

int64_t count_at(const Json& object, const char* key) {
  return std::clamp<int64_t>(field<int64_t>(object, key, 0), 0, INT32_MAX);
}

// Servers refuse a history that holds malformed arguments. The tool's answer tells the model what it wrote.
Json arguments_or_empty(const ToolCall& call) {
  try {
    if (Json parsed = parse_message(call.arguments, "arguments"); parsed.is_object()) return parsed;
  } catch (const Error&) {
    return Json::object();
  }
  return Json::object();
}

class OpenAiDialect : public ChatDialect {
 public:
  OpenAiDialect(const ModelSettings& settings, bool limits_completion_tokens)
      : settings_(settings), limit_name_(limits_completion_tokens ? "max_completion_tokens" : "max_tokens") {}

  HttpRequest request(const ChatRequest& chat) const override {
    Json body = {{"stream", true},
                 {"stream_options", {{"include_usage", true}}},
                 {limit_name_, settings_.reply_tokens}};
    if (!settings_.model.empty()) body["model"] = settings_.model;
    if (!chat.system.empty()) body["messages"].push_back({{"role", "system"}, {"content", chat.system}});
    for (const ChatMessage& message : chat.messages) body["messages"].push_back(spelled(message));
    for (const ToolSpec& tool : chat.tools) {
      body["tools"].push_back({{"type", "function"},
                               {"function",
                                {{"name", tool.name},
                                 {"description", tool.description},
                                 {"parameters", parse_json(tool.schema, tool.name)}}}});
    }
    HttpRequest request{.target = "/chat/completions", .body = dump_json(body)};
    if (!settings_.key.empty()) request.headers["Authorization"] = "Bearer " + settings_.key;
    return request;
  }

  void read_event(const Json& event) override {
    if (const Json& usage = object_field(event, "usage"); !usage.empty())
      reply.tokens = {count_at(usage, "prompt_tokens"), count_at(usage, "completion_tokens")};
    for (const Json& choice : array_field(event, "choices")) {
      const Json& delta = object_field(choice, "delta");
      reply.message.text += string_at(delta, "content") + string_at(delta, "refusal");
      thought_bytes += string_at(delta, "reasoning_content").size() + string_at(delta, "reasoning").size();
      for (const Json& piece : array_field(delta, "tool_calls")) read_call(piece);
      const std::string reason = string_at(choice, "finish_reason");
      is_complete |= !reason.empty();
      reply.cut_short |= reason == "length";
    }
  }

 private:
  static Json spelled(const ChatMessage& message) {
    Json json = {{"role", message.role == Role::kUser   ? "user"
                          : message.role == Role::kTool ? "tool"
                                                        : "assistant"},
                 {"content", message.text}};
    if (message.role == Role::kTool) json["tool_call_id"] = message.call_id;
    for (const ToolCall& call : message.calls) {
      json["tool_calls"].push_back(
          {{"id", call.id},
           {"type", "function"},
           {"function", {{"name", call.name}, {"arguments", dump_json(arguments_or_empty(call))}}}});
    }
    return json;
  }

  // Some servers give every call the same index, or none, so a new id also starts a new call.
  void read_call(const Json& piece) {
    std::vector<ToolCall>& calls = reply.message.calls;
    const std::string id = string_at(piece, "id");
    const auto [place, is_new] = call_at_.try_emplace(count_at(piece, "index"), calls.size());
    if (is_new || (!id.empty() && id != calls[place->second].id)) {
      place->second = calls.size();
      calls.push_back({.id = id});
    }
    ToolCall& call = calls[place->second];
    const Json& function = object_field(piece, "function");
    if (call.name.empty()) call.name = string_at(function, "name");
    const bool is_parsed = function.contains("arguments") && function["arguments"].is_structured();
    call.arguments += is_parsed ? dump_json(function["arguments"]) : string_at(function, "arguments");
  }

  const ModelSettings& settings_;
  const char* limit_name_;
  std::map<int64_t, size_t> call_at_;
};

class AnthropicDialect : public ChatDialect {
 public:
  explicit AnthropicDialect(const ModelSettings& settings) : settings_(settings) {}

  HttpRequest request(const ChatRequest& chat) const override {
    Json turns = Json::array();
    for (const ChatMessage& message : chat.messages) {
      // All the results of one turn's calls go in one message of the user's.
      const char* role = message.role == Role::kAssistant ? "assistant" : "user";
      if (turns.empty() || turns.back()["role"] != role)
        turns.push_back({{"role", role}, {"content", Json::array()}});
      add_blocks(message, turns.back()["content"]);
    }
    Json body = {{"model", settings_.model},
                 {"max_tokens", settings_.reply_tokens},
                 {"stream", true},
                 {"messages", turns}};
    if (!chat.system.empty()) body["system"] = chat.system;
    for (const ToolSpec& tool : chat.tools) {
      body["tools"].push_back({{"name", tool.name},
                               {"description", tool.description},
                               {"input_schema", parse_json(tool.schema, tool.name)}});
    }
    HttpRequest request{
        .target = "/messages", .headers = {{"anthropic-version", "2023-06-01"}}, .body = dump_json(body)};
    if (!settings_.key.empty()) request.headers["x-api-key"] = settings_.key;
    return request;
  }

  void read_event(const Json& event) override {
    const std::string type = string_at(event, "type");
    if (type == "message_start") read_usage(object_field(object_field(event, "message"), "usage"));
    if (type == "content_block_start") start_block(count_at(event, "index"), event.at("content_block"));
    if (type == "content_block_delta") extend_block(count_at(event, "index"), event.at("delta"));
    if (type == "message_delta") {
      read_usage(object_field(event, "usage"));
      const std::string reason = string_at(object_field(event, "delta"), "stop_reason");
      reply.cut_short = reason == "max_tokens" || reason == "model_context_window_exceeded";
    }
    if (type != "message_stop") return;
    is_complete = true;
    Json signed_thoughts = Json::array();
    for (const auto& [index, block] : thoughts_) {
      if (block.contains("data") || !string_at(block, "signature").empty()) signed_thoughts.push_back(block);
    }
    if (!signed_thoughts.empty()) reply.message.reasoning = dump_json(signed_thoughts);
  }

 private:
  static void add_blocks(const ChatMessage& message, Json& blocks) {
    if (message.role == Role::kTool) {
      blocks.push_back({{"type", "tool_result"},
                        {"tool_use_id", message.call_id},
                        {"content", message.text},
                        {"is_error", message.failed}});
      return;
    }
    if (!message.reasoning.empty()) {
      for (const Json& block : parse_json(message.reasoning, "a model's reasoning")) blocks.push_back(block);
    }
    if (!trim(message.text).empty()) blocks.push_back({{"type", "text"}, {"text", message.text}});
    for (const ToolCall& call : message.calls) {
      blocks.push_back(
          {{"type", "tool_use"}, {"id", call.id}, {"name", call.name}, {"input", arguments_or_empty(call)}});
    }
  }

  // The counts are running totals, and an event may leave either out.
  void read_usage(const Json& usage) {
    const int64_t input = count_at(usage, "input_tokens") + count_at(usage, "cache_read_input_tokens") +
                          count_at(usage, "cache_creation_input_tokens");
    reply.tokens = {std::max(reply.tokens.input, input),
                    std::max(reply.tokens.output, count_at(usage, "output_tokens"))};
  }

  void start_block(int64_t index, const Json& block) {
    const std::string type = string_at(block, "type");
    if (type == "text") reply.message.text += string_at(block, "text");
    if (type == "thinking" || type == "redacted_thinking") thoughts_[index] = block;
    if (type != "tool_use") return;
    call_at_[index] = reply.message.calls.size();
    reply.message.calls.push_back({.id = string_at(block, "id"), .name = string_at(block, "name")});
  }

  void extend_block(int64_t index, const Json& delta) {
    reply.message.text += string_at(delta, "text");
    if (const auto call = call_at_.find(index); call != call_at_.end())
      reply.message.calls[call->second].arguments += string_at(delta, "partial_json");
    const auto thought = thoughts_.find(index);
    for (const char* key : {"thinking", "signature"}) {
      if (thought == thoughts_.end() || !delta.contains(key)) continue;
      Json& so_far = thought->second[key];
      if (!so_far.is_string()) so_far = "";
      so_far.get_ref<std::string&>() += string_at(delta, key);
    }
    thought_bytes += string_at(delta, "thinking").size();
  }

  const ModelSettings& settings_;
  std::map<int64_t, size_t> call_at_;
  std::map<int64_t, Json> thoughts_;
};

}  // namespace

std::unique_ptr<ChatDialect> openai_dialect(const ModelSettings& settings, bool limits_completion_tokens) {
  return std::make_unique<OpenAiDialect>(settings, limits_completion_tokens);
}

std::unique_ptr<ChatDialect> anthropic_dialect(const ModelSettings& settings) {
  return std::make_unique<AnthropicDialect>(settings);
}

}  // namespace fusewright
