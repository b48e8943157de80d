// Records every kernel of the process that the CUDA driver loads it into, and writes them as a Timing at
// exit.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "measure/activity_trace.h"

namespace {

struct Recording {
  fusewright::ActivityTrace trace;
  fusewright::Path folder;
  int process;
};

// Never destroyed: the driver may have shut down by then.
Recording* recording = nullptr;

void write_recording() {
  if (getpid() != recording->process) return;  // A forked child has no share in CUPTI's state.
  try {
    const fusewright::Timing timing{.samples_us = {0}, .activities = recording->trace.take()};
    fusewright::write_file(recording->folder / fmt::format("{}.json", getpid()),
                           fusewright::dump_json(timing));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "fusewright: %s\n", error.what());
  }
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  const char* cupti = std::getenv("FUSEWRIGHT_TIMER_CUPTI");
  const char* folder = std::getenv("FUSEWRIGHT_TIMER_FOLDER");
  if (recording != nullptr || cupti == nullptr || folder == nullptr) return 1;
  try {
    recording = new Recording{fusewright::ActivityTrace(cupti), folder, getpid()};
    std::atexit(write_recording);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "fusewright: %s\n", error.what());
  }
  return 1;
}
