#include "cli/manual.h"

#include <algorithm>

#include "base/text.h"
#include "cli/command_line.h"

namespace fusewright {
namespace {

std::string option_row(const Option& option) {
  std::string spelling = option.positional ? "" : "--" + option.name;
  if (option.kind == OptionKind::kFlag && option.default_value == "true") spelling = "--[no-]" + option.name;
  if (option.short_name != 0) spelling = fmt::format("-{}, {}", option.short_name, spelling);
  if (option.kind != OptionKind::kFlag) spelling += (option.positional ? "" : " ") + value_name(option);
  std::string meaning = replace_all(replace_all(option.help, "*", "\\*"), "<", "\\<");
  if (option.required) meaning += ". Required";
  if (option.repeated) meaning += ". May be repeated";
  if (!option.default_value.empty() && option.kind != OptionKind::kFlag)
    meaning += fmt::format(". Default: `{}`", option.default_value);
  if (option.from_settings) meaning += ". Also a setting";
  return fmt::format("| `{}` | {} |\n", replace_all(spelling, "|", "\\|"), replace_all(meaning, "|", "\\|"));
}

std::string option_table(const std::vector<std::string>& rows) {
  return rows.empty() ? "" : "\n| Option | Meaning |\n|---|---|\n" + join(rows, "");
}

// The rows that every command with a target has, which are then listed once.
std::vector<std::string> routing_rows(const std::vector<Command>& commands) {
  std::vector<std::string> rows;
  const auto first = std::ranges::find(commands, true, &Command::needs_hardware);
  for (const Option& option : first->options) {
    const auto has_it = [&](const Command& command) {
      return !command.needs_hardware || std::ranges::count(command.options, option.name, &Option::name) > 0;
    };
    if (std::ranges::all_of(commands, has_it)) rows.push_back(option_row(option));
  }
  return rows;
}

std::string manual_text(std::vector<Command> commands) {
  std::erase_if(commands, [](const Command& command) { return command.hidden; });
  const std::vector<std::string> shared = routing_rows(commands);
  std::string text =
      "# Commands\n\n"
      "`fusewright manual` prints this page from the command table.\n\n"
      "Every command takes `--help`, and `--json` for its whole report. A setting may also be given as\n"
      "`FUSEWRIGHT_NAME` or in `config.toml`. A command that runs on a [target](fleet.md) also takes "
      "these:\n" +
      option_table(shared);
  for (const Command& command : commands) {
    std::vector<std::string> rows;
    for (const Option& option : command.options) {
      if (!command.needs_hardware || std::ranges::count(shared, option_row(option)) == 0)
        rows.push_back(option_row(option));
    }
    text += fmt::format("\n## {}\n\n{}.{}\n\n```sh\n{}\n```\n{}", command.name, command.summary,
                        command.needs_hardware ? " It runs on a target." : "", command.example,
                        option_table(rows));
  }
  return text;
}

}  // namespace

Command manual_command(const std::vector<Command>& commands) {
  return {.name = "manual",
          .summary = "Print every command and its options, as Markdown",
          .example = "fusewright manual > docs/commands.md",
          .run = [&commands](const Arguments&, Progress&) {
            const std::string text = manual_text(commands);
            return Report{.data = {{"schema_version", 1}, {"markdown", text}}, .text = text};
          }};
}

}  // namespace fusewright
