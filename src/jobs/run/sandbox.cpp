#include "jobs/run/sandbox.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "support/process.h"
#include "support/settings.h"

namespace fusewright {

std::optional<JobSandbox> JobSandbox::find(std::vector<Path> secrets, std::string& why_not) {
  if (!find_program("bwrap")) {
    why_not = "bubblewrap is not installed";
    return std::nullopt;
  }
  for (const Path& folder : {config_folder(), data_folder()}) {
    // Only what exists can be covered, and a token may be saved there while a job runs.
    std::error_code read_only_home;
    std::filesystem::create_directories(folder, read_only_home);
    secrets.push_back(folder);
  }
  if (const auto home = environment_variable("HOME")) {
    for (const char* name : {".ssh", ".pgpass", ".postgresql", ".netrc", ".aws", ".kube", ".docker", ".gnupg",
                             ".git-credentials", ".bash_history", ".zsh_history"}) {
      secrets.push_back(Path(*home) / name);
    }
  }
  JobSandbox sandbox(std::move(secrets));
  std::vector<std::string> trial = sandbox.launcher({});
  trial.insert(trial.end(), {own_executable(), "--version"});
  const ProcessResult result = run_process(
      {.command = trial, .environment = job_environment(), .inherit_environment = false}, Seconds(60));
  if (result.status.succeeded()) return sandbox;
  why_not = "bubblewrap cannot run here: " + last_lines(result.output, 1);
  return std::nullopt;
}

std::vector<std::string> JobSandbox::launcher(const std::vector<Path>& writable) const {
  std::vector<std::string> words = split(
      "bwrap --die-with-parent --new-session --unshare-pid --unshare-ipc --cap-drop ALL "
      "--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --tmpfs /run",
      ' ');
  const auto bind = [&](const char* how, const Path& path) { words.insert(words.end(), {how, path, path}); };
  std::error_code missing;
  for (const auto& device : std::filesystem::directory_iterator("/dev", missing)) {
    const std::string name = device.path().filename();
    if (name.starts_with("nvidia") || name == "dxg") bind("--dev-bind-try", device);
  }
  // /run is covered for its sockets, through which a job could start a process outside.
  for (const char* needed : {"/run/systemd/resolve", "/run/NetworkManager/resolv.conf", "/run/nvidia",
                             "/run/nvidia-persistenced"}) {
    bind("--ro-bind-try", needed);
  }
  for (const Path& name :
       {Path(setting("python").value_or("python3")), own_executable().parent_path() / "python3"}) {
    const Path environment = find_program(name).value_or("").parent_path().parent_path();
    if (environment.native().starts_with("/tmp/")) bind("--ro-bind", environment);
  }
  for (const Path& secret : secrets_) {
    const Path real = std::filesystem::canonical(secret, missing);
    if (missing) continue;
    if (std::filesystem::is_directory(real)) {
      words.insert(words.end(), {"--tmpfs", real});
    } else {
      words.insert(words.end(), {"--ro-bind", "/dev/null", real});
    }
  }
  bind("--ro-bind", own_executable());
  for (const Path& folder : writable) bind("--bind", folder);
  words.insert(words.end(), {"--chdir", "/", "--"});
  return words;
}

std::map<std::string, std::string> job_environment() {
  // Named one by one, since a prefix could also admit somebody's secret.
  constexpr std::string_view kNames =
      "PATH HOME USER LANG LC_ALL LC_CTYPE TZ SSL_CERT_FILE CC CXX CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH "
      "LD_LIBRARY_PATH MAX_JOBS PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONNOUSERSITE VIRTUAL_ENV "
      "CONDA_PREFIX HF_HOME OMP_NUM_THREADS MKL_NUM_THREADS CUDA_HOME CUDA_PATH CUDA_DEVICE_ORDER "
      "CUDA_VISIBLE_DEVICES NVIDIA_TF32_OVERRIDE TORCH_CUDA_ARCH_LIST PYTORCH_CUDA_ALLOC_CONF "
      "TRITON_PTXAS_PATH TRITON_LIBCUDA_PATH";
  std::map<std::string, std::string> kept;
  for (const std::string& name : split(kNames, ' ')) {
    if (const auto value = environment_variable(name)) kept[name] = *value;
  }
  if (const auto python = setting("python"))
    kept["FUSEWRIGHT_PYTHON"] = find_program(*python).value_or(*python);
  return kept;
}

bool hide_own_memory() {
  ::prctl(PR_SET_DUMPABLE, 0);
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {};
  return ::syscall(SYS_capget, &header, held) == 0 && (held[0].permitted & CAP_TO_MASK(CAP_SYS_PTRACE)) == 0;
}

std::optional<std::string> take_secret_variable(const char* name) {
  std::optional<std::string> value = environment_variable(name);
  if (!value) return std::nullopt;
  ::explicit_bzero(std::getenv(name), value->size());  // /proc shows these very bytes.
  ::unsetenv(name);
  return std::string(trim(*value));
}

}  // namespace fusewright
