#include <algorithm>

#include "base/embedded.h"
#include "base/error.h"
#include "base/json.h"
#include "driver/hardware.h"
#include "measure/host/python_host.h"
#include "profile/collect.h"
#include "support/scratch.h"

namespace fusewright {

std::span<const EmbeddedFile> injection_files();

namespace {

// PyTorch's own copy comes first, since a process should hold only one.
std::optional<std::string> find_cupti() {
  std::string path;
  try {
    path = PythonHost().call("machine.cuda_library", {{"name", "cupti"}});
  } catch (const Error&) {
    path.clear();  // The command may have nothing to do with Python.
  }
  for (const std::string& place : {path, std::string("/usr/local/cuda/lib64/libcupti.so"),
                                   std::string("/usr/local/cuda/extras/CUPTI/lib64/libcupti.so")}) {
    if (std::filesystem::exists(place)) return place;
  }
  return std::nullopt;
}

// Each process has a clock of its own, so their activities are laid end to end.
Json trace_events(const Path& folder) {
  Json events = Json::array();
  double end = 0;
  std::vector<Path> files(std::filesystem::directory_iterator(folder), {});
  std::ranges::sort(files);
  for (const Path& file : files) {
    const Json timing = parse_json(read_file(file), file.string());
    std::optional<double> shift;
    for (const Json& activity : timing.at("activities")) {
      const double start = activity.at("start_us"), length = activity.at("duration_us");
      shift = shift.value_or(end - start);
      end = std::max(end, start + *shift + length);
      events.push_back({{"ph", "X"},
                        {"cat", activity.at("grid")[0] == 0 ? "gpu_memcpy" : "kernel"},
                        {"name", activity.at("name")},
                        {"pid", 0},
                        {"tid", activity.at("stream")},
                        {"ts", start + *shift},
                        {"dur", length},
                        {"args",
                         {{"grid", activity.at("grid")},
                          {"block", activity.at("block")},
                          {"registers per thread", activity.at("registers")},
                          {"shared memory", activity.at("shared_bytes")}}}});
    }
  }
  return events;
}

}  // namespace

std::optional<std::string> time_kernels_of(const CollectOptions& options, Collection& collection) {
  const std::vector<GpuFacts> gpus = gpu_facts();
  const std::optional<std::string> cupti = gpus.empty() ? std::nullopt : find_cupti();
  if (!cupti) {
    collection.notes.emplace_back(gpus.empty()
                                      ? "This machine has no NVIDIA GPU whose kernels could be timed."
                                      : "CUPTI was not found, so kernels could not be timed. It comes with "
                                        "PyTorch's CUDA wheels and with the CUDA toolkit.");
    run_collected({.command = options.command}, options.limit, collection);
    return std::nullopt;
  }
  const ScratchFolder scratch;
  const Path library = scratch / "libkernel_timer.so", folder = scratch / "timings";
  write_file(library, embedded_contents(injection_files(), "libkernel_timer.so"));
  std::filesystem::create_directory(folder);
  run_collected({.command = options.command,
                 .environment = {{"CUDA_INJECTION64_PATH", library},
                                 {"FUSEWRIGHT_TIMER_CUPTI", *cupti},
                                 {"FUSEWRIGHT_TIMER_FOLDER", folder}}},
                options.limit, collection);
  Json events = trace_events(folder);
  if (events.empty()) return std::nullopt;
  const Json device{{"id", 0},
                    {"name", gpus[0].name},
                    {"computeMajor", gpus[0].capability / 10},
                    {"computeMinor", gpus[0].capability % 10},
                    {"numSms", gpus[0].multiprocessors}};
  return dump_json({{"deviceProperties", Json::array({device})}, {"traceEvents", std::move(events)}});
}

}  // namespace fusewright
