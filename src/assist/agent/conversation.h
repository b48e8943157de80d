#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assist/llm/chat.h"
#include "base/files.h"

namespace fusewright {

// What is saved of a talk with the agent. Permissions are not: each run asks afresh.
struct Conversation {
  static constexpr int kVersion = 1;

  std::string id;
  std::string title;
  std::string folder;
  int64_t updated_ms = 0;
  std::optional<std::vector<std::string>> tools;    // The only ones that its template allows.
  std::optional<std::vector<std::string>> corpora;  // Searched for each prompt; empty means all of them.
  TokenCount tokens;
  std::vector<ChatMessage> messages;

  static Conversation fresh();
  static Conversation load(const std::string& id);
  // Newest first. Files that cannot be read are named in `unreadable`.
  static std::vector<Conversation> all(std::vector<std::string>& unreadable);

  void save();

  // Keeps another run from continuing it for as long as the result lives.
  static Descriptor claim(const std::string& id);

  // Answers any calls that a stopped run left open, since no server takes a conversation with those.
  void close_open_calls();
};

// Only its owner can enter it.
Path conversations_folder();

}  // namespace fusewright
