#include "assist/agent/permissions.h"

#include <algorithm>
#include <set>

#include "assist/agent/file_tools.h"
#include "assist/tools/command_tools.h"
#include "base/error.h"
#include "base/text.h"
#include "jobs/client/targets.h"
#include "jobs/job.h"
#include "support/settings.h"

namespace fusewright {
namespace {

namespace fs = std::filesystem;

// Follows links, even one whose end does not exist yet.
Path real_path(const Path& path) {
  constexpr int kMostLinks = 40;
  Path real = fs::weakly_canonical(fs::absolute(path));
  for (int links = 0; links < kMostLinks && fs::is_symlink(real); ++links)
    real = fs::weakly_canonical(real.parent_path() / fs::read_symlink(real));
  // Dropping "absent/.." may have uncovered further links.
  return fs::weakly_canonical(real);
}

bool is_under(const Path& path, const Path& folder) {
  const Path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// "engine-{precision}.tgz" stands for any name that fits.
bool would_overwrite(const Path& path) {
  if (path.string().find('{') == std::string::npos)
    return fs::exists(path) && !(fs::is_directory(path) && fs::is_empty(path));
  Path folder = path.parent_path();
  while (folder.string().find('{') != std::string::npos) folder = folder.parent_path();
  const std::string pattern = *path.lexically_relative(folder).begin();
  std::error_code absent;
  return std::ranges::any_of(fs::directory_iterator(folder, absent), [&](const fs::directory_entry& entry) {
    return is_declared_output(entry.path().filename(), {pattern});
  });
}

// Any other command is asked for, so a new one is safe until somebody has thought about it.
bool works_only_on_its_paths(const Command& tool) {
  static const std::set<std::string> names = {"doctor",
                                              "export",
                                              "generate",
                                              "evaluate_gpumode",
                                              "evaluate_kernelbench",
                                              "evaluate_make_template",
                                              "suite",
                                              "roofline",
                                              "profile_analyze",
                                              "prepare",
                                              "compile",
                                              "verify"};
  return only_looks(tool) || is_file_tool(tool) || names.contains(tool.name);
}

std::optional<std::string> reason_in_target(const Command& tool, const Arguments& arguments) {
  const std::optional<std::string> named =
      arguments.has("target") ? std::optional(arguments.text("target")) : std::nullopt;
  const TargetBook book = TargetBook::load();
  if (named && named != kLocalTarget && !book.targets.contains(*named)) return "reaches " + *named;
  if (arguments.has("database")) return "reaches a database";
  if (std::ranges::count(tool.options, "target", &Option::name) == 0) return std::nullopt;
  if (!runs_on_a_target(tool)) {
    // A router only answers the question, whereas a host has to start a program for it.
    const JobTarget asked = find_queue_target(named);
    return asked.is_local() || asked.is_router() ? std::nullopt : std::optional("runs on " + asked.name);
  }
  if (const JobTarget target = find_target(named); !target.is_local()) return "runs on " + target.name;
  const bool chooses = arguments.has("gpu-name") || arguments.has("arch-spec") || arguments.has("tag");
  if (!named && chooses && !book.targets.empty()) return "may run on another machine";
  return std::nullopt;
}

}  // namespace

Permissions::Permissions(const std::vector<Path>& named) : root_(fs::current_path()) {
  for (const Path& path : named) named_.push_back(real_path(path));
}

std::optional<std::string> Permissions::reason_in_path(const Command& tool, const Option& option,
                                                       const std::string& value) const {
  if (value.find('\0') != std::string::npos) throw input_error("a path cannot hold a NUL");
  const Path path = real_path(value);
  const bool writes = option.kind != OptionKind::kInputPath;
  // These hold keys and tokens, and the settings that say where they go.
  const bool is_private =
      is_under(path, real_path(config_folder())) || is_under(path, real_path(data_folder()));
  if (!writes && !is_private && std::ranges::any_of(named_, std::bind_front(is_under, path)))
    return std::nullopt;
  if (is_private || !is_under(path, root_)) {
    const char* where = is_private ? "among Fusewright's own files" : "outside the working folder";
    if (is_file_tool(tool)) throw input_error("{} is {}", value, where);
    return fmt::format("{} {}, {}", writes ? "writes" : "reads", value, where);
  }
  if (writes && would_overwrite(path)) return "edits " + value;
  if (writes && is_file_tool(tool)) return "creates " + value;
  const bool is_hidden =
      path != root_ && std::ranges::any_of(path.lexically_relative(root_),
                                           [](const Path& part) { return part.string().starts_with('.'); });
  if (is_hidden) return fmt::format("{} the hidden file {}", writes ? "writes" : "reads", value);
  return std::nullopt;
}

std::optional<std::string> Permissions::reason_to_ask(const Command& tool, const Arguments& arguments) const {
  std::vector<std::string> reasons;
  const auto add = [&](const std::optional<std::string>& reason) {
    if (reason) reasons.push_back(*reason);
  };
  if (calls_language_model(tool, arguments)) {
    add("runs and saves code that the model writes");
  } else if (!works_only_on_its_paths(tool)) {
    add("will " + to_lower(tool.summary.substr(0, 1)) + tool.summary.substr(1));
  }
  add(reason_in_target(tool, arguments));
  if (arguments.has("bubblewrap") && !arguments.flag("bubblewrap")) add("runs a kernel outside the sandbox");
  for (const Option& option : tool.options) {
    if (!is_path_option(option)) continue;
    for (const std::string& value : option_values(arguments.json(), option))
      add(reason_in_path(tool, option, value));
  }
  return reasons.empty() ? std::nullopt : std::optional(join(reasons, ", and "));
}

std::string described_call(const Command& tool, const Json& given) {
  std::string line = tool.name, texts;
  for (const auto& [key, value] : given.items()) {
    if (is_file_tool(tool) && value.is_string() && (key == "old" || key == "new" || key == "contents")) {
      for (const std::string& text : split(replace_all(value.get<std::string>(), "\r\n", "\n"), '\n'))
        texts += fmt::format("\n  {} {}", key == "old" ? '-' : '+', text);
    } else {
      line += fmt::format(" {}={}", key, dump_json(value));
    }
  }
  return line + texts;
}

}  // namespace fusewright
