#include "measure/activity_trace.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "base/error.h"

namespace fusewright {
namespace {

enum RecordKind : int { kMemcpy = 1, kMemset = 2, kKernel = 10, kPeerMemcpy = 22 };

// Offsets into CUpti_ActivityKernel, Memcpy and Memset, which have kept these fields in place across
// versions.
enum RecordOffset : int {
  kRegisters = 6,
  kStart = 16,
  kEnd = 24,
  kCopyStream = 40,
  kKernelStream = 48,
  kGrid = 52,
  kBlock = 64,
  kStaticShared = 76,
  kDynamicShared = 80,
  kName = 104,
};

constexpr size_t kTraceBufferBytes = size_t{4} << 20;

// CUPTI's callbacks carry no pointer of the caller's.
struct Collected {
  std::mutex mutex;
  std::vector<Activity> activities;
  std::unordered_map<std::string, std::string> demangled_names;
  uint64_t origin_ns = 0;  // Subtracted first, since a double cannot hold the clock to the nanosecond.
  int (*next_record)(uint8_t*, size_t, const uint8_t**) = nullptr;
} collected;

template <class T>
T field(const uint8_t* record, int offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), record + offset, sizeof value);
  return value;
}

std::string demangled(const char* name) {
  if (name == nullptr) return "unnamed";
  if (std::strncmp(name, "_Z", 2) != 0) return name;
  std::string& known = collected.demangled_names[name];
  if (!known.empty()) return known;
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(name, nullptr, nullptr, nullptr),
                                                    std::free);
  return known = text ? text.get() : name;
}

void collect(const uint8_t* record) {
  const int kind = field<int>(record, 0);
  if (kind != kKernel && kind != kMemcpy && kind != kMemset && kind != kPeerMemcpy) return;
  const auto start = field<uint64_t>(record, kStart);
  if (collected.origin_ns == 0) collected.origin_ns = start;
  Activity activity{.name = kind == kMemset ? "memset" : "memcpy",
                    .start_us = static_cast<double>(static_cast<int64_t>(start - collected.origin_ns)) / 1e3,
                    .duration_us = static_cast<double>(field<uint64_t>(record, kEnd) - start) / 1e3,
                    .stream = field<int>(record, kind == kKernel ? kKernelStream : kCopyStream)};
  if (kind == kKernel) {
    activity.name = demangled(field<const char*>(record, kName));
    activity.grid = field<std::array<int, 3>>(record, kGrid);
    activity.block = field<std::array<int, 3>>(record, kBlock);
    activity.registers = field<uint16_t>(record, kRegisters);
    activity.shared_bytes = field<int>(record, kStaticShared) + field<int>(record, kDynamicShared);
  }
  collected.activities.push_back(std::move(activity));
}

void lend_buffer(uint8_t** buffer, size_t* size, size_t* max_records) {
  *buffer = static_cast<uint8_t*>(std::calloc(kTraceBufferBytes, 1));
  *size = *buffer != nullptr ? kTraceBufferBytes : 0;
  *max_records = 0;
}

void drain_buffer(void* /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size*/, size_t filled) {
  const std::lock_guard lock(collected.mutex);
  for (const uint8_t* record = nullptr; collected.next_record(buffer, filled, &record) == 0;) collect(record);
  std::free(buffer);
}

SharedLibrary open_cupti(const std::string& path) {
  if (path.empty()) throw environment_error("CUPTI was not found. It comes with PyTorch's CUDA wheels.");
  return SharedLibrary::open(path);
}

void check_cupti(int result, const char* function) {
  if (result == 0) return;
  throw environment_error("{} failed with CUPTI error {}. Is another profiler attached?", function, result);
}

}  // namespace

ActivityTrace::ActivityTrace(const std::string& cupti_path) : cupti_(open_cupti(cupti_path)) {
  int (*register_callbacks)(decltype(&lend_buffer), decltype(&drain_buffer)) = nullptr;
  cupti_.bind(register_callbacks, "cuptiActivityRegisterCallbacks");
  cupti_.bind(collected.next_record, "cuptiActivityGetNextRecord");
  check_cupti(register_callbacks(lend_buffer, drain_buffer), "cuptiActivityRegisterCallbacks");
  call_for_each_kind("cuptiActivityEnable");
}

ActivityTrace::~ActivityTrace() {
  try {
    call_for_each_kind("cuptiActivityDisable");
    take();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): after a GPU fault there is nothing left to stop.
  }
}

void ActivityTrace::call_for_each_kind(const char* function) const {
  int (*call)(int) = nullptr;
  cupti_.bind(call, function);
  for (const int kind : {kKernel, kMemcpy, kMemset, kPeerMemcpy}) check_cupti(call(kind), function);
}

std::vector<Activity> ActivityTrace::take() {
  int (*flush)(uint32_t forced) = nullptr;
  cupti_.bind(flush, "cuptiActivityFlushAll");
  check_cupti(flush(1), "cuptiActivityFlushAll");
  const std::lock_guard lock(collected.mutex);
  std::vector<Activity> activities = std::exchange(collected.activities, {});
  std::ranges::sort(activities, {}, &Activity::start_us);
  return activities;
}

}  // namespace fusewright
