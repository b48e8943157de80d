#include "cli/completions.h"

#include <map>
#include <set>

#include "base/text.h"

namespace fusewright {
namespace {

std::string bash_script(const std::vector<Command>& commands) {
  std::map<std::string, std::set<std::string>> words_after;
  std::string choices;
  for (const Command& command : commands) {
    if (command.hidden) continue;
    std::string prefix;
    for (const std::string& word : split(command.name, ' ')) {
      words_after[prefix].insert(word);
      prefix += " " + word;
    }
    words_after[prefix].insert({"--help", "--json"});
    for (const Option& option : command.options) {
      if (option.positional) continue;
      words_after[prefix].insert("--" + option.name);
      if (option.choices.empty()) continue;
      choices +=
          fmt::format("    '{} '*'--{}') words='{}' ;;\n", prefix, option.name, join(option.choices, " "));
    }
  }
  std::string cases;
  for (auto entry = words_after.rbegin(); entry != words_after.rend(); ++entry) {  // Longer names first.
    cases += fmt::format("    '{}'*) words='{}' ;;\n", entry->first, join(entry->second, " "));
  }
  return fmt::format(R"(_fusewright() {{
  local words typed=" ${{COMP_WORDS[*]:1:COMP_CWORD-1}}" word=${{COMP_WORDS[COMP_CWORD]}}
  case $typed in
{}{}  esac
  # Options are offered once a dash is typed; until then the shell offers files.
  [[ $word == -* ]] || words=$(printf '%s\n' $words | grep -v '^-')
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _fusewright fusewright
)",
                     choices, cases);
}

}  // namespace

Command completions_command(const std::vector<Command>& commands) {
  return {
      .name = "completions",
      .summary = "Print a shell script that completes commands and options",
      .example = "source <(fusewright completions bash)",
      .options = {{.name = "shell",
                   .kind = OptionKind::kChoice,
                   .help = "The shell",
                   .positional = true,
                   .default_value = "bash",
                   .choices = {"bash", "zsh"}}},
      .run =
          [&commands](const Arguments& arguments, Progress&) {
            const bool zsh = arguments.text("shell") == "zsh";
            const std::string script =
                (zsh ? "autoload -U bashcompinit && bashcompinit\n" : "") + bash_script(commands);
            return Report{.data = {{"schema_version", 1}, {"script", script}}, .text = script};
          },
  };
}

}  // namespace fusewright
