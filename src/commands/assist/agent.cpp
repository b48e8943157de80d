#include "assist/agent/agent.h"

#include <algorithm>
#include <ctime>

#include "assist/agent/recipes.h"
#include "assist/agent/terminal.h"
#include "assist/tools/command_tools.h"
#include "assist/tools/signal_stop.h"
#include "base/error.h"
#include "base/text.h"
#include "commands/assist/assist.h"
#include "commands/assist/parts.h"
#include "support/encoding.h"
#include "support/table.h"

namespace fusewright {
namespace {

std::string local_time(int64_t milliseconds) {
  const std::time_t seconds = milliseconds / 1000;
  std::tm parts{};
  char text[64] = "";
  if (::localtime_r(&seconds, &parts) != nullptr) std::strftime(text, sizeof text, "%F %R", &parts);
  return text;
}

Report list_conversations(Progress& progress) {
  std::vector<std::string> unreadable;
  Json listed = Json::array();
  Table table;
  table.add({"ID", "UPDATED", "FOLDER", "PROMPT"});
  for (const Conversation& one : Conversation::all(unreadable)) {
    listed.push_back(
        {{"id", one.id}, {"updated_ms", one.updated_ms}, {"folder", one.folder}, {"title", one.title}});
    table.add({one.id, local_time(one.updated_ms), one.folder, one.title});
  }
  for (const std::string& why : unreadable) progress.note(printable(why));
  return {{{"schema_version", 1}, {"conversations", listed}},
          listed.empty() ? "No conversation has been saved.\n" : table.render()};
}

Report list_recipes() {
  Json data = {{"schema_version", 1}};
  Table table;
  for (const std::string kind : {"templates", "skills"}) {
    for (const Recipe& recipe : recipes_of(kind)) {
      data[kind].push_back(
          {{"name", recipe.name}, {"arguments", recipe.arguments}, {"description", recipe.description}});
      table.add(
          {kind.substr(0, kind.size() - 1), recipe.name, join(recipe.arguments, " "), recipe.description});
    }
  }
  return {data, table.render()};
}

// Applies the template and the corpora to the conversation, and returns its first prompt, if there is one.
std::string opening_prompt(const Arguments& arguments, const std::string& question,
                           Conversation& conversation, std::vector<Path>& named_files) {
  if (arguments.has("corpus")) conversation.corpora = arguments.texts("corpus");
  if (!arguments.has("template")) {
    if (arguments.has("args")) throw input_error("--args is for --template");
    return question;
  }
  const Recipe recipe = recipe_named("templates", arguments.text("template"));
  const auto values = template_values(recipe, arguments.texts("args"));
  if (recipe.searches && question.empty()) throw input_error("{} needs a question", recipe.name);
  if (recipe.searches && !conversation.corpora) conversation.corpora.emplace();
  conversation.tools = recipe.tools;
  std::error_code absent;
  for (const auto& [key, value] : values) {
    if (std::filesystem::exists(value, absent)) named_files.emplace_back(value);
  }
  return filled_template(recipe, values, question);
}

std::string title_for(std::string_view text, const ModelSettings& settings) {
  return shortened(replace_all(settings.without_key(trim(text)), "\n", " "), 70);
}

void run_shell(Agent& agent, Conversation& conversation, const ModelSettings& settings, SignalStop& signals) {
  LineEditor editor(conversations_folder() / "history");
  signals.survive_ctrl_c();
  if (can_ask()) agent.print("Describe the job. Ctrl-C stops a step, and Ctrl-D leaves.\n", true);
  while (!signals.is_ending()) {
    const std::stop_token typing = signals.next_step();
    const std::optional<std::string> line = editor.read_line(typing);
    if (!line && can_ask()) agent.print("\n", true);
    if ((!line && !typing.stop_requested()) || line == "exit" || line == "quit") return;
    if (!line || line->empty()) continue;
    editor.remember(settings.without_key(*line));
    if (conversation.title.empty()) conversation.title = title_for(*line, settings);
    try {
      agent.answer(*line, *line, signals.next_step());
    } catch (const Stopped&) {
      agent.print("\nStopped.\n", true);
    } catch (const Error& error) {
      if (!can_ask()) throw;  // A script's later prompts would build on a step that failed.
      agent.print(fmt::format("error: {}\n", error.what()), true);
    }
  }
}

Report run_agent(const std::vector<Command>& tools, const Arguments& arguments, Progress& progress) {
  if (arguments.flag("list")) return list_conversations(progress);
  if (arguments.flag("list-templates")) return list_recipes();
  LanguageModel model(ModelSettings::require());
  Conversation conversation =
      arguments.has("resume") ? Conversation::load(arguments.text("resume")) : Conversation::fresh();
  AgentOptions options{.commands = tools, .allows_all = arguments.flag("yes")};
  const std::string question(trim(join(arguments.texts("prompt"), " ")));
  if (arguments.has("prompt") && question.empty()) throw input_error("the prompt is empty");
  const std::string prompt = opening_prompt(arguments, question, conversation, options.named_files);
  if (conversation.title.empty())
    conversation.title = title_for(question.empty() ? prompt : question, model.settings());
  Agent agent(std::move(options), model, conversation, progress);
  const Descriptor claim = Conversation::claim(conversation.id);
  if (conversation.folder != std::filesystem::current_path())
    agent.print(fmt::format("This conversation began in {}.\n", conversation.folder), true);

  SignalStop signals;
  const auto say_where_it_is = [&] {
    if (conversation.messages.empty()) return;
    agent.print(fmt::format("{} tokens read and {} written. To go on: fusewright agent --resume {}\n",
                            conversation.tokens.input, conversation.tokens.output, conversation.id),
                true);
  };
  try {
    agent.check_machine(signals.next_step());
    if (prompt.empty()) {
      run_shell(agent, conversation, model.settings(), signals);
    } else {
      agent.answer(prompt, question, signals.next_step());
    }
  } catch (const Stopped&) {
    agent.print("\nStopped.\n", true);
  } catch (const Error&) {
    say_where_it_is();
    throw;
  }
  say_where_it_is();
  Report report = agent.report();
  report.passed |= prompt.empty() && can_ask();  // A person has seen each step's outcome.
  return report;
}

}  // namespace

Command agent_command(const std::vector<Command>& tools) {
  using enum OptionKind;
  return {.name = "agent",
          .summary = "Describe a job in English, and let a language model run the commands",
          .example = "fusewright agent -t trace-analyze --args trace=run.ncu-rep \"What is the bottleneck?\"",
          .options = {{.name = "prompt",
                       .help = "The job; without one or a template, a shell starts",
                       .value_name = "PROMPT",
                       .positional = true,
                       .repeated = true},
                      {.name = "template",
                       .help = "A template's name, or a .md file",
                       .value_name = "NAME",
                       .short_name = 't'},
                      {.name = "args",
                       .help = "A value for the template",
                       .value_name = "KEY=VALUE",
                       .repeated = true},
                      {.name = "corpus",
                       .help = "Show the model passages from this corpus, and cite them",
                       .value_name = "NAME",
                       .short_name = 'c',
                       .repeated = true},
                      {.name = "yes",
                       .kind = kFlag,
                       .help = "Edit, deploy and use other machines without asking",
                       .short_name = 'y'},
                      {.name = "resume", .help = "Go on with a saved conversation", .value_name = "ID"},
                      {.name = "list", .kind = kFlag, .help = "List the saved conversations"},
                      {.name = "list-templates", .kind = kFlag, .help = "List the templates and skills"}},
          .run = std::bind_front(run_agent, tools)};
}

std::vector<Command> with_language_model(std::vector<Command> table) {
  const Command generate = generate_with_llm(table);
  table.push_back(optimize_command(table));
  *std::ranges::find(table, generate.name, &Command::name) = generate;
  const std::vector<Command> tools = tools_from(table);
  table.push_back(agent_command(tools));
  table.push_back(run_tool_command(tools));
  return table;
}

}  // namespace fusewright
