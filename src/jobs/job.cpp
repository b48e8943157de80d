#include "jobs/job.h"

#include <algorithm>
#include <cctype>
#include <chrono>
#include <set>

#include "base/text.h"
#include "jobs/fields.h"
#include "support/crypto.h"

namespace fusewright {
namespace {

void check_tree_path(const std::string& path) {
  const auto is_bad_part = [](const std::string& part) {
    return part.empty() || part == "." || part == ".." || part.size() > 255 ||
           part.find('\0') != std::string::npos;
  };
  const std::vector<std::string> parts = split(path, '/');
  if (path.size() > 2048 || parts.size() > 100 || std::ranges::any_of(parts, is_bad_part)) {
    throw input_error(
        "'{}' is not a path inside the job's folder: it must be relative, with no '.' or '..', "
        "and at most 2048 bytes and 100 folders deep",
        path.substr(0, 200));
  }
}

// Whether `name` is `pattern` with each {...} replaced by some text.
bool fits_placeholders(std::string_view name, std::string_view pattern) {
  for (bool first = true;; first = false) {
    const size_t open = pattern.find('{'), close = pattern.find('}', open);
    if (close == std::string_view::npos) return first ? name == pattern : name.ends_with(pattern);
    const size_t at = name.find(pattern.substr(0, open));
    if (at == std::string_view::npos || (first && at != 0)) return false;
    name.remove_prefix(at + open);
    pattern.remove_prefix(close + 1);
  }
}

// A profiler's report gets that profiler's suffix: after the name that was given, or in place of another's.
bool differs_by_suffix(const Path& path, const Path& output) {
  static const std::set<std::string> suffixes = {".ncu-rep", ".ncu-repz", ".nsys-rep",
                                                 ".sqlite",  ".json",     ".csv"};
  const auto stem = [](Path file) {
    return suffixes.contains(file.extension()) ? file.replace_extension() : file;
  };
  return suffixes.contains(path.extension()) && stem(path) == stem(output);
}

// It may quote whatever a user's program printed, so a NUL is no reason to lose the result.
std::string printed_field(const Json& object, const std::string& key) {
  const bool is_text = object.contains(key) && object[key].is_string();
  return is_text ? replace_all(object[key].get<std::string>(), std::string(1, '\0'), "?")
                 : field<std::string>(object, key, "");
}

std::vector<std::string> texts_field(const Json& object, const std::string& key) {
  const Json& array = array_field(object, key);
  if (array.size() > kMaxJobFiles ||
      !std::all_of(array.begin(), array.end(), std::mem_fn(&Json::is_string))) {
    throw input_error("'{}' must hold strings, at most {}", key, kMaxJobFiles);
  }
  return array;
}

void admit_workspace_job(const JobSpec& job) {
  if (job.command == kWorkspaceExec) {
    field<std::string>(job.options, "command");
  } else if (job.command != kWorkspaceCreate && job.command != kWorkspaceSync &&
             job.command != kWorkspaceDelete) {
    throw input_error("'{}' cannot run as a job", job.command);
  }
  check_name(field<std::string>(job.options, "name"), "workspace");
}

}  // namespace

std::vector<JobFile> files_from_json(const Json& array) {
  if (array.size() > kMaxJobFiles)
    throw input_error("a job may have {} files, not {}", kMaxJobFiles, array.size());
  std::vector<JobFile> files;
  std::set<std::string> paths;
  for (const Json& entry : array) {
    JobFile file{field<std::string>(entry, "path"), field<std::string>(entry, "sha256"),
                 field<int64_t>(entry, "size", 0), field<bool>(entry, "executable", false)};
    check_tree_path(file.path);
    if (!is_hex(file.sha256, 64))
      throw input_error("the sha256 of {} must be 64 lower-case hex digits", file.path);
    if (!paths.insert(file.path).second) throw input_error("the file {} is given twice", file.path);
    files.push_back(std::move(file));
  }
  return files;
}

Json files_to_json(const std::vector<JobFile>& files) {
  Json array = Json::array();
  for (const JobFile& file : files) {
    array.push_back(
        {{"path", file.path}, {"sha256", file.sha256}, {"size", file.size}, {"executable", file.executable}});
  }
  return array;
}

JobSpec JobSpec::from_json(const Json& json) {
  JobSpec job{.command = field<std::string>(json, "command"),
              .options = object_field(json, "options"),
              .folder = field<std::string>(json, "folder", ""),
              .files = files_from_json(array_field(json, "files")),
              .needs = Needs::from_json(object_field(json, "needs"))};
  if (!job.folder.empty()) check_tree_path(job.folder);
  job.outputs = texts_field(json, "outputs");
  job.empty_folders = texts_field(json, "empty_folders");
  std::ranges::for_each(job.empty_folders, check_tree_path);
  return job;
}

Json JobSpec::to_json() const {
  return {{"command", command},
          {"options", options},
          {"folder", folder},
          {"files", files_to_json(files)},
          {"empty_folders", empty_folders},
          {"outputs", outputs},
          {"needs", needs.to_json()}};
}

JobSpec admit_job(const Json& submitted, const std::vector<Command>& commands) {
  JobSpec job = JobSpec::from_json(submitted);
  job.outputs.clear();
  if (job.in_workspace()) {
    admit_workspace_job(job);
    return job;
  }
  const auto command = std::ranges::find(commands, job.command, &Command::name);
  if (command == commands.end()) {
    throw input_error("'{}' cannot run as a job; these can: {}", job.command.substr(0, 100),
                      join(commands, ", ", [](const Command& known) { return known.name; }));
  }
  // It would name a file of this machine.
  if (job.options.contains("config"))
    throw input_error("a job takes no 'config'; send the options themselves");
  job.options = resolve_arguments(*command, job.options).json();
  for (const Option& option : command->options) {
    if (!is_path_option(option)) continue;
    for (const std::string& value : option_values(job.options, option)) path_in_tree(job.folder, value);
  }
  job.outputs = declared_outputs(*command, job.options, job.folder);
  return job;
}

bool is_path_option(const Option& option) {
  return option.kind == OptionKind::kInputPath || option.kind == OptionKind::kOutputPath ||
         option.kind == OptionKind::kUpdatedPath;
}

std::vector<std::string> option_values(const Json& options, const Option& option) {
  if (!options.contains(option.name)) return {};
  const Json& value = options[option.name];
  return value.is_array() ? value.get<std::vector<std::string>>() : std::vector{value.get<std::string>()};
}

std::vector<std::string> declared_outputs(const Command& command, const Json& options,
                                          const std::string& folder) {
  std::vector<std::string> outputs;
  for (const Option& option : command.options) {
    if (option.kind != OptionKind::kOutputPath && option.kind != OptionKind::kUpdatedPath) continue;
    for (const std::string& value : option_values(options, option))
      outputs.push_back(path_in_tree(folder, value));
  }
  return outputs;
}

bool is_declared_output(const std::string& path, const std::vector<std::string>& outputs) {
  const std::vector<std::string> parts = split(path, '/');
  return std::ranges::any_of(outputs, [&](const std::string& output) {
    if (output.empty() || differs_by_suffix(path, output)) return true;
    const std::vector<std::string> patterns = split(output, '/');
    return parts.size() >= patterns.size() &&
           std::equal(patterns.begin(), patterns.end(), parts.begin(),
                      [](const std::string& pattern, const std::string& part) {
                        return fits_placeholders(part, pattern);
                      });
  });
}

std::string path_in_tree(const std::string& folder, const std::string& value) {
  const Path given(value);
  std::string path = (given.is_absolute() ? given.relative_path() : Path(folder) / given).lexically_normal();
  if (path.ends_with('/')) path.pop_back();
  if (path.empty() || path == ".") return "";
  check_tree_path(path);
  return path;
}

void check_name(std::string_view name, std::string_view what) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-' || c == '@';
  };
  if (name.empty() || name.size() > 64 || std::isalnum(static_cast<unsigned char>(name[0])) == 0 ||
      !std::ranges::all_of(name, is_allowed)) {
    throw input_error(
        "'{}' cannot name a {}: use up to 64 letters, digits and . _ - @, starting with a letter or digit",
        name.substr(0, 100), what);
  }
}

Json error_result(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  const bool from_system = dynamic_cast<const std::system_error*>(&error) != nullptr ||
                           dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  const Fault fault = ours != nullptr ? ours->fault() : from_system ? Fault::kEnvironment : Fault::kInternal;
  const char* kind = fault == Fault::kInput         ? "input"
                     : fault == Fault::kEnvironment ? "environment"
                                                    : "internal";
  return {{"passed", false}, {"error", {{"kind", kind}, {"message", error.what()}}}};
}

Json checked_result(const Json& result) {
  const Json& error = object_field(result, "error");
  if (!error.empty()) {
    return {{"passed", false},
            {"error",
             {{"kind", field<std::string>(error, "kind")}, {"message", printed_field(error, "message")}}}};
  }
  return {{"passed", field<bool>(result, "passed")},
          {"report", object_field(result, "report")},
          {"text", printed_field(result, "text")},
          {"outputs", files_to_json(files_from_json(array_field(result, "outputs")))}};
}

void throw_result_error(const Json& error) {
  const auto kind = field<std::string>(error, "kind");
  throw Error(kind == "input"      ? Fault::kInput
              : kind == "internal" ? Fault::kInternal
                                   : Fault::kEnvironment,
              field<std::string>(error, "message"));
}

bool has_ended(std::string_view state) { return state != "queued" && state != "running"; }

int64_t now_ms() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(
             std::chrono::system_clock::now().time_since_epoch())
      .count();
}

}  // namespace fusewright
