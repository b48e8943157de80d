#pragma once

#include <string>
#include <vector>

#include "assist/agent/conversation.h"
#include "assist/agent/permissions.h"
#include "assist/corpus/corpus.h"
#include "assist/llm/language_model.h"
#include "registry/command.h"

namespace fusewright {

struct AgentOptions {
  std::vector<Command> commands;  // From tools_from().
  bool allows_all = false;        // --yes
  std::vector<Path> named_files;  // By the user, who thereby allows reading them.
};

// Takes prompts, and runs the tools that the model calls. It prints each command's own report, so that no
// figure reaches the user only through the model.
class Agent {
 public:
  static constexpr int kMostReplies = 40;  // To one prompt.
  static constexpr int kMostMalformedInARow = 3;

  Agent(AgentOptions options, LanguageModel& model, Conversation& conversation, Progress& progress);

  // Runs `doctor` on this machine. The model is told the result.
  void check_machine(const std::stop_token& stop);

  // `question` is what the corpus is searched for. The conversation is saved at each step, and stays whole if
  // this throws Stopped or an Error.
  void answer(const std::string& prompt, const std::string& question, const std::stop_token& stop);

  // The fields of the `agent` command's report, and whether the last call of each tool went well.
  Report report() const;

  void print(std::string_view text, bool is_aside = false);

 private:
  enum class CallEnd { kPassed, kFailed, kRefused, kMalformed };

  std::string system_prompt() const;
  std::string passages_for(const std::string& question);
  void converse(const std::stop_token& stop);
  CallEnd carry_out(const ToolCall& call, Json& step, std::string& result, const std::stop_token& stop);
  bool is_allowed(const std::string& reason, const std::stop_token& stop);
  void check_figures(const std::string& text);
  void show_sources();
  void end_line();

  bool allows_all_;
  Permissions permissions_;
  Command doctor_;
  std::vector<Command> tools_;
  LanguageModel& model_;
  Conversation& conversation_;
  Progress& progress_;
  std::string machine_;
  std::vector<SearchHit> passages_;
  bool is_mid_line_ = false;
  Json record_;
};

}  // namespace fusewright
