#include "jobs/client/packing.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "jobs/client/dependencies.h"
#include "support/crypto.h"
#include "support/parallel.h"
#include "support/scratch.h"
#include "support/settings.h"

namespace fusewright {
namespace {

namespace fs = std::filesystem;

void check_file_count(size_t count) {
  if (count > kMaxJobFiles)
    throw input_error("that is more than {} files, the most that one job may carry", kMaxJobFiles);
}

void fill_in_hashes(std::vector<LocalFile>& files) {
  parallel_for_each(files.size(), [&](size_t i) {
    JobFile& file = files[i].file;
    if (parse_json(dump_json(file.path), "a file name") != file.path) {
      throw input_error("cannot send {}: its name is not UTF-8", files[i].source.string());
    }
    Sha256 hash;
    file_source(files[i].source)([&](std::string_view block) {
      hash.add(block);
      file.size += block.size();
    });
    file.sha256 = hash.finish();
    file.executable = (fs::status(files[i].source).permissions() & fs::perms::owner_exec) != fs::perms::none;
  });
}

// The job's tree holds no links, so "link/../x" must be resolved here.
std::string without_inner_parents(const std::string& value) {
  const Path path(value);
  const auto is_upward = [](const Path& part) { return part == ".."; };
  const bool inner = std::any_of(std::ranges::find_if_not(path, is_upward), path.end(), is_upward);
  return inner ? fs::weakly_canonical(fs::absolute(path)).string() : value;
}

class Gatherer {
 public:
  void add(const Path& given) {
    const Path path = fs::absolute(given).lexically_normal();
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) throw input_error("cannot read {}: {}", given.string(), error.message());
    if (fs::is_directory(status)) return add_folder(path);
    if (!fs::is_regular_file(status))
      throw input_error("cannot send {}: it is not a regular file", given.string());
    add_file(path, path.parent_path());
  }

  std::vector<LocalFile> files() const {
    std::vector<LocalFile> files;
    files.reserve(paths_.size());
    for (const Path& path : paths_) files.push_back({{.path = path.relative_path()}, path});
    fill_in_hashes(files);
    return files;
  }

  const std::vector<std::string>& empty_folders() const { return empty_folders_; }

 private:
  void add_file(const Path& first, const Path& root) {
    for (std::vector<Path> pending = {first}; !pending.empty();) {
      const Path path = std::move(pending.back());
      pending.pop_back();
      if (!paths_.insert(path).second) continue;
      check_file_count(paths_.size());
      for (Path& needed : direct_dependencies(path, {root, fs::current_path()}))
        pending.push_back(std::move(needed));
    }
  }

  void add_folder(const Path& folder) {
    const Path real = fs::canonical(folder);
    if (!open_folders_.insert(real).second) return;  // A link to a folder above it.
    for (const auto& entry : fs::directory_iterator(folder)) {
      std::error_code broken;
      const Path name = entry.path().filename();
      if (entry.is_regular_file(broken)) add_file(entry.path(), folder);
      const bool is_clutter =
          name == ".git" || name == "__pycache__" || fs::exists(entry.path() / "pyvenv.cfg", broken);
      if (entry.is_directory(broken) && !is_clutter) add_folder(entry.path());
    }
    if (fs::is_empty(folder)) empty_folders_.push_back(path_in_tree("", folder));
    open_folders_.erase(real);
  }

  std::set<Path> paths_, open_folders_;
  std::vector<std::string> empty_folders_;
};

// An absolute path to anything but a script is taken to mean the other machine's own file.
bool is_travelling_word(const Path& word) { return word.is_relative() || word.extension() == ".py"; }

void check_output(const std::string& value) {
  std::error_code absent;
  if (value.ends_with('/') || fs::is_directory(value, absent)) return check_writable(Path(value) / ".probe");
  const size_t brace = value.find('{');
  check_writable(brace == std::string::npos ? value : value.substr(0, brace) + ".probe");
}

std::string run_git(const Path& folder, std::vector<std::string> words) {
  words.insert(words.begin(), {"git", "-c", "core.fsmonitor=false"});
  const ScratchFolder scratch;
  const Descriptor output = lock_file(scratch / "output", true);
  const ProcessResult result =
      run_process({.command = words, .folder = folder, .descriptors = {{1, output.get()}}});
  if (!result.status.succeeded())
    throw environment_error("git failed in {}: {}", folder.string(), last_lines(result.output, 3));
  return read_file(scratch / "output");
}

// git itself reads the ignore rules. Outside a repository it is lent an empty one.
std::vector<std::string> unignored_entries(const Path& folder) {
  std::vector<std::string> words = {"ls-files", "-z", "--cached", "--others", "--exclude-standard"};
  const ScratchFolder empty;
  // The status is 1 inside a repository that does not ignore this whole folder.
  if (run_process({.command = {"git", "check-ignore", "-q", "."}, .folder = folder}).status.code != 1 &&
      !fs::exists(folder / ".git")) {
    run_git(empty.path(), {"init", "--quiet", "--bare"});
    words.insert(words.begin(), {"--git-dir", empty.path(), "--work-tree", "."});
  }
  return split(run_git(folder, words), '\0');
}

void add_unignored(const Path& root, const Path& relative, std::set<Path>& found, Progress& progress) {
  for (const std::string& entry : unignored_entries(root / relative)) {
    const Path name = relative / entry;
    std::error_code gone;
    const fs::file_status status = fs::symlink_status(root / name, gone);
    if (entry.empty() || gone) continue;
    if (fs::is_directory(status)) {  // A submodule or another repository.
      if (fs::exists(root / name / ".git")) add_unignored(root, name, found, progress);
    } else if (const Path real = fs::canonical(root / name, gone);
               fs::is_regular_file(real, gone) && *real.lexically_relative(root).begin() != "..") {
      found.insert(name);
      check_file_count(found.size());
    } else {
      progress.note(fmt::format("Skipped {}: it is not a file within the folder", name.string()));
    }
  }
}

}  // namespace

PackedJob pack_job(const Command& command, Json options, const std::vector<std::string>& includes) {
  Gatherer gatherer;
  std::error_code absent;
  for (const Option& option : command.options) {
    if (!options.contains(option.name)) continue;
    const bool may_name_file = option.kind == OptionKind::kText && option.positional;
    if (!is_path_option(option) && !may_name_file) continue;
    for (Json& value : options[option.name]) {  // A single value is a range of one.
      if (may_name_file) {
        // In `python bench.py`, the script travels and the interpreter does not.
        const Path word = value.get<std::string>();
        if (!is_travelling_word(word) || !fs::is_regular_file(word, absent)) continue;
        // The job cannot tell that this text is a path, so it is made one that is right from its working
        // folder.
        const Path path = without_inner_parents(word);
        if (path.is_absolute()) value = path.lexically_relative(fs::current_path());
        gatherer.add(path);
        continue;
      }
      const std::string path = without_inner_parents(value);
      value = path;
      if (option.kind != OptionKind::kInputPath) check_output(path);
      if (option.kind == OptionKind::kInputPath ||
          (option.kind == OptionKind::kUpdatedPath && fs::exists(path, absent)))
        gatherer.add(path);
    }
  }
  for (const std::string& path : includes) gatherer.add(without_inner_parents(path));

  PackedJob job{.spec = {.command = command.name,
                         .options = std::move(options),
                         .folder = fs::current_path().relative_path()},
                .files = gatherer.files()};
  for (const LocalFile& local : job.files) job.spec.files.push_back(local.file);
  job.spec.empty_folders = gatherer.empty_folders();
  job.spec.outputs = declared_outputs(command, job.spec.options, job.spec.folder);
  return job;
}

std::vector<LocalFile> pack_folder(const Path& folder, Progress& progress) {
  if (!fs::is_directory(folder)) throw input_error("{} is not a folder", folder.string());
  if (!find_program("git"))
    throw environment_error("git was not found; it is needed to read .gitignore files");
  const Path root = fs::canonical(folder);
  std::set<Path> names;
  add_unignored(root, "", names, progress);
  std::vector<LocalFile> files;
  files.reserve(names.size());
  for (const Path& name : names) files.push_back({{.path = name}, root / name});
  fill_in_hashes(files);
  return files;
}

}  // namespace fusewright
