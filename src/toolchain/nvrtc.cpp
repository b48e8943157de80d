#include "toolchain/nvrtc.h"

#include <cstdio>
#include <cstdlib>
#include <future>
#include <memory>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "toolchain/cache.h"

namespace fusewright {
namespace {

using Program = struct OpaqueProgram*;

// A kernel takes about a second, and a busy machine may take many times that.
std::chrono::seconds time_limit_for(const std::string& source) {
  return std::chrono::seconds(30 + source.size() / 500);
}

// NVRTC cannot be interrupted, so a thread that it does not return is abandoned. The process must then end
// without destroying what that thread still uses.
std::string within_time_limit(std::chrono::seconds limit, std::function<std::string()> compile) {
  std::packaged_task<std::string()> task(std::move(compile));
  std::future<std::string> result = task.get_future();
  std::thread thread(std::move(task));
  if (result.wait_for(limit) == std::future_status::ready) {
    thread.join();
    return result.get();
  }
  thread.detach();
  ::on_exit(
      [](int status, void*) {
        std::fflush(nullptr);
        std::_Exit(status);
      },
      nullptr);
  throw internal_error("NVRTC did not finish a kernel in {} s", limit.count());
}

// NVRTC opens its built-ins by bare name, which finds a wheel's copy only if that is already loaded.
SharedLibrary open_with_builtins(const Path& path) {
  if (path.empty()) throw environment_error("NVRTC was not found. It comes with PyTorch's CUDA wheels.");
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(path.parent_path(), ignored)) {
    if (entry.path().filename().string().starts_with("libnvrtc-builtins.so.")) {
      SharedLibrary::open_any({entry.path()});
    }
  }
  return SharedLibrary::open(path);
}

// Reads one of a program's results through its pair of functions, such as nvrtcGetCUBINSize and
// nvrtcGetCUBIN.
std::string read_result(const SharedLibrary& library, Program program, const std::string& getter) {
  int (*get_size)(Program, size_t*) = nullptr;
  int (*get)(Program, char*) = nullptr;
  library.bind(get_size, (getter + "Size").c_str());
  library.bind(get, getter.c_str());
  size_t size = 0;
  get_size(program, &size);
  std::string result(size, '\0');
  if (size > 0) get(program, result.data());
  return result;
}

}  // namespace

std::string cuda_architecture(int capability) {
  return fmt::format("sm_{}{}", capability, capability == 90 ? "a" : "");
}

Nvrtc::Nvrtc(const std::string& library_path) : library_(open_with_builtins(library_path)) {}

std::string Nvrtc::version() const {
  int (*get_version)(int*, int*) = nullptr;
  library_.bind(get_version, "nvrtcVersion");
  int major = 0;
  int minor = 0;
  get_version(&major, &minor);
  return fmt::format("{}.{}", major, minor);
}

std::string Nvrtc::compile(const std::string& source, const std::string& architecture) const {
  const std::string key = fmt::format("{} {}\n{}", version(), architecture, source);
  return read_file(cached_file("cubins", key, [&] {
    return within_time_limit(time_limit_for(source),
                             [=, *this] { return run_compiler(source, architecture); });
  }));
}

std::string Nvrtc::run_compiler(const std::string& source, const std::string& architecture) const {
  int (*create)(Program*, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*compile_program)(Program, int, const char* const*) = nullptr;
  int (*destroy)(Program*) = nullptr;
  library_.bind(create, "nvrtcCreateProgram");
  library_.bind(compile_program, "nvrtcCompileProgram");
  library_.bind(destroy, "nvrtcDestroyProgram");

  Program program = nullptr;
  FUSEWRIGHT_CHECK(create(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr) == 0,
                   "NVRTC did not start");
  const std::unique_ptr<Program, int (*)(Program*)> owner(&program, destroy);
  const std::string target = "--gpu-architecture=" + architecture;
  const char* options[] = {target.c_str(), "--std=c++17", "-default-device"};
  if (compile_program(program, std::size(options), options) != 0) {
    const std::string log = read_result(library_, program, "nvrtcGetProgramLog");
    throw internal_error("NVRTC refused a kernel for {}:\n{}", architecture, log.substr(0, 4000).c_str());
  }
  return read_result(library_, program, "nvrtcGetCUBIN");
}

}  // namespace fusewright
