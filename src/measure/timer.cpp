#include "measure/timer.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/json.h"
#include "driver/hardware.h"
#include "driver/thread_pool.h"

namespace fusewright {
namespace {

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Stopwatch::Stopwatch() : start_(steady_seconds()) {}

double Stopwatch::seconds() const { return steady_seconds() - start_; }

double quantile(std::vector<double> values, double fraction) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  const double place = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  const size_t above = std::min(below + 1, values.size() - 1);
  return values[below] + (values[above] - values[below]) * (place - static_cast<double>(below));
}

double Timing::median_us() const { return quantile(samples_us, 0.5); }

double Timing::spread_us() const { return quantile(samples_us, 0.75) - quantile(samples_us, 0.25); }

void to_json(Json& json, const Timing& timing) {
  json = {{"median_us", timing.median_us()},
          {"spread_us", timing.spread_us()},
          {"host_us", timing.host_us},
          {"samples_us", timing.samples_us},
          {"activities", Json::array()}};
  for (const Activity& activity : timing.activities) {
    json["activities"].push_back({{"name", activity.name},
                                  {"start_us", activity.start_us},
                                  {"duration_us", activity.duration_us},
                                  {"stream", activity.stream},
                                  {"grid", activity.grid},
                                  {"block", activity.block},
                                  {"registers", activity.registers},
                                  {"shared_bytes", activity.shared_bytes}});
    if (activity.outside_call) json["activities"].back()["outside_call"] = true;
  }
}

Timing CpuTimer::time(const std::function<void()>& call, const TimingEffort& effort) {
  for (int run = 0; run < effort.warm_up_runs; ++run) call();
  Timing timing;
  const Stopwatch total;
  for (int run = 0; effort.wants_more(run, total.seconds()); ++run) {
    const Stopwatch watch;
    call();
    timing.samples_us.push_back(1e6 * watch.seconds());
  }
  timing.host_us = timing.median_us();
  return timing;
}

Timing CpuTimer::time_once(const WatchedCall& watched) {
  Timing timing = time(watched.call, {.warm_up_runs = 0, .min_runs = 1, .max_runs = 1});
  for (const Transfer& transfer : watched.results()) std::memmove(transfer.to, transfer.from, transfer.bytes);
  return timing;
}

double CpuTimer::plain_read_us(int64_t bytes) {
  // Past this size, far beyond any cache, the time grows in proportion.
  const int64_t sampled = std::clamp<int64_t>(bytes, 1, int64_t{1} << 30);
  constexpr int64_t kBlock = 1 << 16;
  const std::vector<char> data(sampled, 1);
  ThreadPool pool(usable_cores());
  std::atomic<bool> found = false;
  // The C library's search is vectorised for whichever CPU runs it.
  const ThreadPool::RangeTask search = [&](int64_t begin, int64_t end) {
    const int64_t length = std::min(end * kBlock, sampled) - begin * kBlock;
    if (std::memchr(data.data() + begin * kBlock, 0, length) != nullptr) found = true;
  };
  const Timing timing = time([&] { pool.run((sampled + kBlock - 1) / kBlock, search); }, {.seconds = 0.1});
  return timing.median_us() * static_cast<double>(bytes) / static_cast<double>(sampled);
}

}  // namespace fusewright
