#include "judge/isolation/sandbox.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/checksum.h"
#include "base/error.h"
#include "base/text.h"
#include "support/settings.h"
#include "toolchain/cache.h"

namespace fusewright {
namespace {

namespace fs = std::filesystem;

constexpr size_t kKeptCaches = 512;

// Named one by one, since a prefix such as CUDA_ could also admit somebody's token.
constexpr std::string_view kPassedVariables =
    "PATH LD_LIBRARY_PATH LIBRARY_PATH CPATH CPLUS_INCLUDE_PATH LANG LC_ALL LC_CTYPE TZ CC CXX MAX_JOBS "
    "PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONPYCACHEPREFIX PYTHONNOUSERSITE VIRTUAL_ENV CONDA_PREFIX "
    "OMP_NUM_THREADS MKL_NUM_THREADS CUDA_HOME CUDA_PATH CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER "
    "NVIDIA_TF32_OVERRIDE TORCH_CUDA_ARCH_LIST TRITON_PTXAS_PATH TRITON_LIBCUDA_PATH ROCM_HOME ROCM_PATH "
    "HIP_PATH HIP_VISIBLE_DEVICES PYTORCH_ROCM_ARCH";

std::map<std::string, std::string> passed_environment() {
  std::map<std::string, std::string> environment;
  if (const auto home = environment_variable("HOME")) environment["PYTHONUSERBASE"] = *home + "/.local";
  for (const std::string& name : split(kPassedVariables, ' ')) {
    if (const auto value = environment_variable(name)) environment[name] = *value;
  }
  return environment;
}

Descriptor try_to_lock(const Path& folder) {
  Descriptor lock(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return lock && ::flock(lock.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(lock) : Descriptor();
}

void remove_least_used(const Path& caches) {
  std::error_code ignored;
  std::multimap<fs::file_time_type, Path> by_age;
  for (const auto& entry : fs::directory_iterator(caches, ignored)) {
    by_age.emplace(entry.last_write_time(ignored), entry.path());
  }
  for (; by_age.size() > kKeptCaches; by_age.erase(by_age.begin())) {
    if (const Descriptor lock = try_to_lock(by_age.begin()->second))
      fs::remove_all(by_age.begin()->second, ignored);
  }
}

bool lies_within(const Path& path, const Path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

// In order, so that each comes before those within it.
std::set<Path> private_folders() {
  std::set<Path> folders;
  for (const Path& folder :
       {Path("/home"), Path("/root"), Path("/run"), Path("/tmp"), Path("/var/tmp"), fs::temp_directory_path(),
        Path(environment_variable("HOME").value_or("/root")), config_folder(), data_folder()}) {
    std::error_code missing;
    const Path real = fs::canonical(folder, missing);
    if (!missing && real != "/") folders.insert(real);
  }
  return folders;
}

// A kernel that lies directly in a private folder brings only its neighbouring sources along.
std::vector<Path> sources_in(const Path& folder) {
  const std::set<Path> extensions = {".py", ".cu", ".cuh", ".h", ".hpp", ".cpp", ".hip"};
  std::vector<Path> sources;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (extensions.contains(entry.path().extension()) && entry.is_regular_file(ignored))
      sources.push_back(entry.path());
  }
  return sources;
}

// What is needed, under its own name and under its real one.
std::set<Path> readable_paths(std::vector<Path> needed, const std::set<Path>& hidden) {
  for (const auto& [name, value] : passed_environment()) {
    if (name == "PYTHONUSERBASE") continue;  // Python's own folders are among the needs.
    for (const std::string& part : split(value, ':')) needed.emplace_back(part);
  }
  std::set<Path> readable;
  for (const Path& path : needed) {
    std::error_code missing;
    const Path real = fs::canonical(path, missing);
    if (missing || !path.is_absolute()) continue;
    for (const Path& each :
         hidden.contains(real) ? sources_in(real) : std::vector{real, path.lexically_normal()})
      readable.insert(each);
  }
  return readable;
}

}  // namespace

Sandbox::Sandbox(SandboxNeeds needs) : needs_(std::move(needs)) {
  claim_cache();
  if (needs_.trusted || !needs_.bubblewrap) {
    why_no_bubblewrap_ = "it was turned off";
  } else if (!find_program("bwrap")) {
    why_no_bubblewrap_ = "it is not installed";
  } else if (const ProcessResult trial = run_process(options_for({"true"}), Seconds(60));
             !trial.status.succeeded()) {
    why_no_bubblewrap_ = fmt::format("it does not work here ({})", trim(last_lines(trial.output, 1)));
  }
}

void Sandbox::claim_cache() {
  if (needs_.trusted) {
    cache_ = writable_cache_folder("baselines");
    return;
  }
  const Path caches = writable_cache_folder("candidates");
  cache_ = caches / checksum(needs_.cache_key);
  std::error_code ignored;
  fs::create_directories(cache_, ignored);
  cache_lock_ = try_to_lock(cache_);
  if (!cache_lock_) {
    cache_ = scratch_ / "cache";
    fs::create_directory(cache_);
    return;
  }
  ::futimens(cache_lock_.get(), nullptr);
  // PyTorch would wait for ever on the lock of a build that was killed.
  const Path extensions = cache_ / "extensions";
  if (fs::is_symlink(extensions, ignored)) fs::remove(extensions, ignored);
  for (const auto& build : fs::directory_iterator(extensions, ignored)) {
    if (!build.is_symlink(ignored)) fs::remove(build.path() / "lock", ignored);
  }
  remove_least_used(caches);
}

std::vector<std::string> Sandbox::bubblewrap_command() const {
  std::vector<std::string> command = {"bwrap", "--unshare-all", "--die-with-parent", "--new-session"};
  const auto add = [&](std::initializer_list<std::string> words) { command.insert(command.end(), words); };
  add({"--cap-drop", "ALL", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"});
  for (const auto& entry : fs::directory_iterator("/dev")) {
    const std::string name = entry.path().filename();
    const bool is_gpu = name.starts_with("nvidia") || name == "dxg" || name == "kfd" || name == "dri";
    if (is_gpu) add({"--dev-bind", entry.path(), entry.path()});
  }
  // Going down the tree, a mount is made wherever a path should be seen otherwise than the one above it.
  const std::set<Path> hidden = private_folders();
  std::set<Path> paths = readable_paths(needs_.readable, hidden);
  paths.insert(hidden.begin(), hidden.end());
  std::vector<Path> above;
  for (const Path& path : paths) {
    while (!above.empty() && !lies_within(path, above.back())) above.pop_back();
    if (hidden.contains(path)) {
      const Path stand_in = scratch_ / "hidden" / checksum(path.string());
      fs::create_directories(stand_in);
      add({"--bind", stand_in, path});
    } else if (!above.empty() && hidden.contains(above.back())) {
      add({"--ro-bind-try", path, path});
    }
    above.push_back(path);
  }
  add({"--bind", cache_, cache_, "--bind", scratch_ / "work", scratch_ / "work", "--chdir",
       scratch_ / "work"});
  add({"--"});
  return command;
}

ProcessOptions Sandbox::options_for(const std::vector<std::string>& command) const {
  const Path work = scratch_ / "work";
  fs::create_directories(work);
  ProcessOptions options{.environment = passed_environment(), .inherit_environment = false, .folder = work};
  options.environment.insert({{"HOME", work},
                              {"TMPDIR", work},
                              {"USER", "fusewright"},
                              {"XDG_CACHE_HOME", cache_},
                              {"TRITON_CACHE_DIR", cache_ / "triton"},
                              {"TORCH_EXTENSIONS_DIR", cache_ / "extensions"},
                              {"TORCHINDUCTOR_CACHE_DIR", cache_ / "inductor"},
                              {"TORCHINDUCTOR_COMPILE_THREADS", "1"},
                              {"PYTHONUNBUFFERED", "1"}});
  if (!needs_.gpu) options.environment["TRITON_INTERPRET"] = "1";
  // pip puts ninja, which inline extensions need, beside Python.
  if (const Path program = command[0]; program.has_parent_path()) {
    options.environment["PATH"] += ":" + program.parent_path().string();
  }
  if (has_bubblewrap()) options.command = bubblewrap_command();
  options.command.insert(options.command.end(), command.begin(), command.end());
  return options;
}

}  // namespace fusewright
