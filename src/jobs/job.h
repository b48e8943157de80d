#pragma once

// A job is a command, its options and its input files; its result is a report and output files.
//
// A job has a tree of its own. A client mirrors its machine's layout there, so /home/me/model.py travels as
// "home/me/model.py" with the working folder "home/me". Relative imports and paths then work unchanged, and
// an absolute path in an option counts from the tree's root.

#include <string>
#include <vector>

#include "jobs/worker_info.h"
#include "registry/command.h"

namespace fusewright {

inline constexpr size_t kMaxJobFiles = 50'000;
inline constexpr int kJobIdDigits = 16;

// Jobs whose tree is a workspace that lasts. Their "name" option says which.
inline constexpr std::string_view kWorkspaceCreate = "workspaces create";
inline constexpr std::string_view kWorkspaceSync = "workspaces sync";
inline constexpr std::string_view kWorkspaceExec = "workspaces exec";
inline constexpr std::string_view kWorkspaceDelete = "workspaces delete";

struct JobFile {
  std::string path;  // From the tree's root.
  std::string sha256;
  int64_t size = 0;
  bool executable = false;
};

// Refuses a path that leaves the tree, or that is given twice.
std::vector<JobFile> files_from_json(const Json& array);
Json files_to_json(const std::vector<JobFile>& files);

struct JobSpec {
  std::string command;
  Json options = Json::object();
  std::string folder;  // The working folder.
  std::vector<JobFile> files;
  std::vector<std::string> empty_folders;
  // The files and folders to bring back. A part in braces, as in "engine-{arch}.tgz", stands for any text.
  std::vector<std::string> outputs;
  Needs needs;

  static JobSpec from_json(const Json& json);
  Json to_json() const;

  bool in_workspace() const { return command.starts_with("workspaces "); }
};

// Checks a submitted job against the commands that may run remotely, and fills in its outputs.
JobSpec admit_job(const Json& submitted, const std::vector<Command>& commands);

bool is_path_option(const Option& option);
std::vector<std::string> option_values(const Json& options, const Option& option);
std::vector<std::string> declared_outputs(const Command& command, const Json& options,
                                          const std::string& folder);
bool is_declared_output(const std::string& path, const std::vector<std::string>& outputs);

// Where an option's value points, from the tree's root. Throws if that is outside the tree.
std::string path_in_tree(const std::string& folder, const std::string& value);

// Names of targets, tokens and workspaces become file names.
void check_name(std::string_view name, std::string_view what);

// A result is {passed, report, text, outputs}, or {passed: false, error: {kind, message}}.
Json error_result(const std::exception& error);
Json checked_result(const Json& result);
[[noreturn]] void throw_result_error(const Json& error);

bool has_ended(std::string_view state);  // "succeeded", "failed" or "cancelled"; not "queued" or "running".

int64_t now_ms();

}  // namespace fusewright
