#include "jobs/run/tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <set>

#include "base/text.h"
#include "jobs/fields.h"

namespace fusewright {
namespace {

JobFile describe_open_file(const Descriptor& file, std::string path) {
  struct stat status{};
  ::fstat(file.get(), &status);
  return {.path = std::move(path), .size = status.st_size, .executable = (status.st_mode & S_IXUSR) != 0};
}

bool is_in_place(const JobFile& file, const Path& tree, const FileStore& store) {
  const Descriptor existing = open_file_under(tree, file.path);
  if (!existing) return false;
  const JobFile found = describe_open_file(existing, file.path);
  return found.executable == file.executable &&
         found.size == std::filesystem::file_size(store.path_of(file.sha256)) &&
         sha256_of(existing) == file.sha256;
}

// A module or report may name the files that it came from. Without the tree's prefix those are the client's
// own paths, so a model that loads a checkpoint from beside its __file__ still finds it.
JobFile store_output(const Descriptor& file, const std::string& path, const Path& tree,
                     const FileStore& store) {
  constexpr int64_t kMaxTextBytes = 64 << 20;
  JobFile output = describe_open_file(file, path);
  if (output.size > kMaxTextBytes ||
      !(path.ends_with(".py") || path.ends_with(".json") || path.ends_with(".txt"))) {
    output.sha256 = store.add([&](const ByteSink& sink) { read_blocks(file, sink); });
    return output;
  }
  std::string text;
  read_blocks(file, [&](std::string_view block) { text += block; });
  text = replace_all(text, tree.string() + "/", "/");
  output.size = text.size();
  output.sha256 = store.add([&](const ByteSink& sink) { sink(text); });
  return output;
}

// Only what an earlier sync wrote is removed: whatever was made in the workspace itself stays.
std::vector<std::string> remove_unwanted(const std::vector<JobFile>& earlier, const JobSpec& job,
                                         const Path& tree) {
  std::set<std::string> wanted;
  for (const JobFile& file : job.files) wanted.insert(file.path);
  std::vector<std::string> removed;
  for (const JobFile& file : earlier) {
    if (wanted.contains(file.path)) continue;
    int flags = 0;
    for (Path path = file.path; !path.empty(); path = path.parent_path(), flags = AT_REMOVEDIR) {
      if (::unlinkat(open_folder_under(tree, path.parent_path(), false).get(), path.filename().c_str(),
                     flags) != 0)
        break;
      if (flags == 0) removed.push_back(file.path);
    }
  }
  return removed;
}

}  // namespace

std::vector<std::string> place_files(const FileStore& store, const std::vector<JobFile>& files,
                                     const Path& tree) {
  std::vector<std::string> written;
  for (const JobFile& file : files) {
    if (is_in_place(file, tree, store)) continue;
    const Path path = file.path;
    IncomingFile copy(open_folder_under(tree, path.parent_path(), true), path, file.executable ? 0777 : 0666);
    copy.fill(file_source(store.path_of(file.sha256)), file.sha256);
    copy.commit(path.filename());
    written.push_back(file.path);
  }
  return written;
}

std::vector<JobFile> collect_outputs(const JobSpec& job, const Path& tree, const FileStore& store) {
  std::map<std::string, std::string> sent;
  for (const JobFile& file : job.files) sent[file.path] = file.sha256;
  std::vector<JobFile> outputs;
  if (job.outputs.empty()) return outputs;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(
           tree, std::filesystem::directory_options::skip_permission_denied)) {
    const std::string path = entry.path().lexically_relative(tree);
    if (!is_declared_output(path, job.outputs)) continue;
    const Descriptor file = open_file_under(tree, path);
    if (!file || (sent.contains(path) && sent[path] == sha256_of(file))) continue;
    if (outputs.size() == kMaxJobFiles)
      throw environment_error("the job wrote more than {} files", kMaxJobFiles);
    outputs.push_back(store_output(file, path, tree, store));
  }
  return outputs;
}

Path workspace_tree(const Path& folder) {
  if (!std::filesystem::is_directory(folder / "tree")) {
    throw input_error("the workspace '{}' is no longer on {}; delete it and create it again",
                      folder.filename().string(), host_name());
  }
  return folder / "tree";
}

Json change_workspace(const JobSpec& job, const Path& folder, const FileStore& store) {
  Json report = {{"schema_version", 1}};
  if (job.command == kWorkspaceDelete) {
    remove_tree(folder);
  } else if (job.command == kWorkspaceCreate) {
    std::filesystem::create_directories(folder / "tree");
    report["folder"] = folder / "tree";
  } else {
    const Path tree = workspace_tree(folder), record = folder / "synced.json";
    const Descriptor lock = lock_file(folder / "lock", true);
    const Json earlier =
        std::filesystem::exists(record) ? parse_json(read_file(record), record.string()) : Json::object();
    report["removed"] = remove_unwanted(files_from_json(array_field(earlier, "files")), job, tree);
    write_file(record, dump_json({{"schema_version", 1}, {"files", files_to_json(job.files)}}));
    report["written"] = place_files(store, job.files, tree);
  }
  return {{"passed", true}, {"report", report}};
}

}  // namespace fusewright
