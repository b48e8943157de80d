#include "cli/command_line.h"

#include <CLI/CLI.hpp>

#include <map>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"

namespace fusewright {

std::string value_name(const Option& option) {
  if (!option.value_name.empty()) return option.value_name;
  switch (option.kind) {
    case OptionKind::kChoice:
      return join(option.choices, "|");
    case OptionKind::kInteger:
      return "N";
    case OptionKind::kNumber:
      return "NUMBER";
    case OptionKind::kText:
      return "TEXT";
    default:
      return "PATH";
  }
}

namespace {

// Values are collected as text: the registry checks them, so that every face says the same of a bad one.
void declare_option(CLI::App& app, const Option& option, Json& given) {
  std::string names = option.positional ? option.name : "--" + option.name;
  if (option.short_name != 0) names = fmt::format("-{},{}", option.short_name, names);
  std::string help = option.help;
  if (option.required) help += " (required)";
  if (option.kind == OptionKind::kFlag) {
    if (option.default_value == "true") names += ",!--no-" + option.name;
    app.add_flag_function(names, [&](int64_t count) { given[option.name] = count > 0; }, help);
    return;
  }
  if (!option.default_value.empty()) help += fmt::format(" (default: {})", option.default_value);
  CLI::Option* declared = app.add_option(
      names,
      [&](const std::vector<std::string>& values) {
        given[option.name] = option.repeated ? Json(values) : Json(values.back());
        return true;
      },
      help);
  declared->type_name(value_name(option));
  if (option.repeated) declared->expected(1, CLI::detail::expected_max_vector_size);
  if (option.repeated) declared->allow_extra_args(option.positional);
  if (!option.positional) declared->take_all();
}

// The parser for "jobs list", made along with "jobs" if this is the first of its commands.
CLI::App& parser_for(CLI::App& root, const Command& command) {
  CLI::App* app = &root;
  for (const std::string& word : split(command.name, ' ')) {
    const std::vector<CLI::App*> existing =
        app->get_subcommands([&](CLI::App* sub) { return sub->get_name() == word; });
    if (existing.empty() && app != &root && app->get_footer().empty()) {
      app->description(app->get_description().empty() ? word : app->get_description() + " | " + word);
    }
    app->require_subcommand(0, 1);
    app = existing.empty() ? app->add_subcommand(word)->footer("") : existing[0];
  }
  return *app;
}

}  // namespace

Invocation parse_command_line(const std::vector<Command>& commands, int argc, const char* const* argv) {
  Invocation invocation{.options = Json::object()};
  CLI::App root("Fusewright makes PyTorch models fast on your own hardware, and proves it.", "fusewright");
  root.set_version_flag("--version", fmt::format("fusewright {}", version()));

  std::map<const CLI::App*, const Command*> command_of;
  for (const Command& command : commands) {
    CLI::App& app = parser_for(root, command);
    app.description(command.summary)->footer("Example:\n  " + command.example);
    app.group(command.hidden ? "" : "Commands");
    if (app.get_parent() != &root) app.get_parent()->group("Commands");
    for (const Option& option : command.options) declare_option(app, option, invocation.options);
    app.add_flag("--json", invocation.as_json, "Print the whole report as JSON");
    command_of[&app] = &command;
  }

  try {
    root.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return {.help = root.help()};
  } catch (const CLI::CallForVersion& shown) {
    return {.help = std::string(shown.what()) + "\n"};
  } catch (const CLI::ParseError& error) {
    throw input_error("{}\nRun with --help to see what is accepted.", error.what());
  }

  const CLI::App* chosen = &root;
  while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands()[0];
  if (!command_of.contains(chosen)) throw input_error("a command is needed.\n\n{}", root.help());
  invocation.command = command_of[chosen];
  return invocation;
}

}  // namespace fusewright
