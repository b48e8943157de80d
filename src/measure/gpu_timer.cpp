#include "measure/gpu_timer.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "measure/device_files.h"

namespace fusewright {
namespace {

constexpr const char* kGate = "fusewright_gate";
constexpr const char* kEmptyL2 = "fusewright_empty_l2";
constexpr const char* kReturned = "fusewright_returned";
constexpr unsigned kMapIntoDevice = 2;  // CU_MEMHOSTALLOC_DEVICEMAP

void fill_with_zeros(const cuda::Memory& memory, int64_t bytes) {
  cuda::check(cuda::api().memory_set(memory.data(), 0, bytes, nullptr), "clearing memory");
}

// Each run starts with the emptying of L2, and the device is idle on both sides of that.
std::vector<std::vector<Activity>> split_into_runs(std::vector<Activity> activities) {
  std::vector<std::vector<Activity>> runs;
  for (Activity& activity : activities) {
    if (activity.name == kEmptyL2) {
      runs.emplace_back();
    } else if (activity.name != kGate && !runs.empty()) {
      runs.back().push_back(std::move(activity));
    }
  }
  return runs;
}

// Also makes the run's times count from its first activity. A kernel that was launched early is taken to
// start when the one that it waited for ended.
double span_of(std::vector<Activity>& run) {
  const double origin = run.empty() ? 0 : run.front().start_us;
  double span = 0;
  std::map<int, double> busy_until;  // By stream.
  for (Activity& activity : run) {
    const double end = activity.start_us - origin + activity.duration_us;
    double& free_at = busy_until[activity.stream];
    activity.start_us -= origin;
    if (activity.start_us < free_at && free_at < end) {
      activity.start_us = free_at;
      activity.duration_us = end - free_at;
    }
    free_at = std::max(free_at, end);
    span = std::max(span, end);
  }
  return span;
}

// Removes the timer's own activities by place as well as by name, since a kernel may take any name.
std::vector<Activity> activities_of_watched_call(std::vector<Activity> all) {
  const auto remove = [&](auto place) {
    if (place == all.end()) throw environment_error("CUPTI did not record the timer's own kernels");
    Activity removed = std::move(*place);
    all.erase(place);
    return removed;
  };
  const Activity emptying = remove(std::ranges::find(all, kEmptyL2, &Activity::name));
  const int stream = emptying.stream;
  const auto is = [&](const char* name) {
    return [=](const Activity& activity) { return activity.name == name && activity.stream == stream; };
  };
  remove(std::ranges::find_if(all, is(kGate)));
  const auto last = std::find_if(all.rbegin(), all.rend(), is(kReturned));
  const Activity returned = remove(last == all.rend() ? all.end() : std::prev(last.base()));
  std::erase_if(all, [&](const Activity& activity) {
    if (activity.start_us < emptying.start_us) return activity.name == "memcpy" || activity.name == "memset";
    return is("memcpy")(activity) && activity.start_us >= returned.start_us;
  });
  // The clocks of copy engines and multiprocessors agree only this closely.
  constexpr double kSkewUs = 2;
  for (Activity& activity : all) {
    const double finished_us = activity.start_us + (activity.stream == stream ? 0 : activity.duration_us);
    activity.outside_call = activity.start_us < emptying.start_us ||
                            finished_us > returned.start_us + returned.duration_us + kSkewUs;
  }
  return all;
}

}  // namespace

GpuTimer::GpuTimer(const GpuFacts& gpu, const Nvrtc& nvrtc, std::string cupti_path)
    : gpu_(gpu),
      cupti_path_(std::move(cupti_path)),
      kernels_(
          nvrtc.compile(instrument_device_source("timer_kernels.cu"), cuda_architecture(gpu.capability))),
      filler_bytes_(5 * gpu.l2_bytes),
      filler_(filler_bytes_) {
  fill_with_zeros(filler_, filler_bytes_);
  void* pinned = nullptr;
  cuda::check(cuda::api().host_allocate(&pinned, sizeof(int), kMapIntoDevice), "allocating pinned memory");
  released_ticket_.reset(pinned, cuda::api().host_free);
  *static_cast<int*>(pinned) = 0;
}

void GpuTimer::read(const char* kernel, const cuda::Memory& zeros, int64_t bytes, int blocks,
                    int threads) const {
  void* data = zeros.data();
  int count = static_cast<int>(bytes / 16);
  void* arguments[] = {&data, &count, &data};
  cuda::launch(kernels_.function(kernel), {.grid = {unsigned(blocks), 1, 1}, .threads = unsigned(threads)},
               arguments);
}

void GpuTimer::run_behind_gate(const std::function<void()>& call, double gate_limit_seconds) {
  read(kEmptyL2, filler_, filler_bytes_, 8 * gpu_.multiprocessors, 256);
  cuda::synchronize();
  void* released = released_ticket_.get();
  auto limit_ns = static_cast<uint64_t>(gate_limit_seconds * 1e9);
  ++ticket_;
  void* arguments[] = {&released, &ticket_, &limit_ns};
  cuda::launch(kernels_.function(kGate), {}, arguments);
  call();
  *static_cast<volatile int*>(released) = ticket_;
  cuda::synchronize();
}

Timing GpuTimer::time(const std::function<void()>& call, const TimingEffort& effort) {
  standing_trace_.reset();
  // The host's own time is taken before tracing starts, since tracing slows each launch.
  std::vector<double> host_us;
  const Stopwatch warming;
  for (int run = 0;
       run < std::max(effort.warm_up_runs, 1) || (run < 20 && warming.seconds() < effort.seconds / 20);
       ++run) {
    const Stopwatch watch;
    call();
    host_us.push_back(1e6 * watch.seconds());
    cuda::synchronize();
  }
  const double gate_limit_seconds = std::min(0.1, 0.005 + 4e-6 * std::ranges::min(host_us));

  ActivityTrace trace(cupti_path_);
  const Stopwatch total;
  size_t run_count = 0;
  for (; effort.wants_more(static_cast<int>(run_count), total.seconds()); ++run_count) {
    run_behind_gate(call, gate_limit_seconds);
  }
  std::vector<std::vector<Activity>> runs = split_into_runs(trace.take());
  if (runs.size() != run_count)
    throw environment_error("CUPTI recorded {} of {} runs", runs.size(), run_count);

  Timing timing{.host_us = quantile(host_us, 0.5)};
  for (auto& run : runs) timing.samples_us.push_back(span_of(run));
  const double median = timing.median_us();
  const auto nearest =
      std::ranges::min_element(timing.samples_us, {}, [&](double us) { return std::abs(us - median); });
  if (!runs.empty()) timing.activities = std::move(runs[nearest - timing.samples_us.begin()]);
  return timing;
}

Timing GpuTimer::time_once(const WatchedCall& watched) {
  if (!standing_trace_) standing_trace_ = std::make_unique<ActivityTrace>(cupti_path_);
  const cuda::Function returned = kernels_.function(kReturned);
  cuda::synchronize();
  cuda::api().context_reset_persisting_l2();  // Refused only where no lines can persist.

  Timing timing;
  const auto call_and_take_results = [&] {
    const Stopwatch watch;
    watched.call();
    timing.host_us = 1e6 * watch.seconds();
    const std::vector<Transfer> transfers = watched.results();
    cuda::launch(returned, {}, nullptr);
    for (const Transfer& transfer : transfers) {
      cuda::check(cuda::api().memory_copy_async(transfer.to, transfer.from, transfer.bytes, nullptr),
                  "taking a call's results");
    }
  };
  run_behind_gate(call_and_take_results, watched.gate_seconds);
  timing.activities = activities_of_watched_call(standing_trace_->take());
  timing.samples_us = {span_of(timing.activities)};
  return timing;
}

void GpuTimer::forget_activity() {
  cuda::synchronize();
  if (standing_trace_) standing_trace_->take();
}

double GpuTimer::plain_read_us(int64_t bytes) {
  // Past this size the time grows in proportion.
  const int64_t sampled = std::clamp<int64_t>(bytes, 16, int64_t{1} << 30);
  const cuda::Memory zeros(sampled);
  fill_with_zeros(zeros, sampled);
  double best = INFINITY;
  for (const int threads : {128, 256, 512}) {
    const auto blocks = static_cast<int>((sampled + 64 * threads - 1) / (64 * threads));
    const auto call = [&] { read("fusewright_plain_read", zeros, sampled, blocks, threads); };
    best = std::min(best, time(call, {.max_runs = 40, .seconds = 0.03}).median_us());
  }
  return best * std::max(1.0, static_cast<double>(bytes) / static_cast<double>(sampled));
}

}  // namespace fusewright
