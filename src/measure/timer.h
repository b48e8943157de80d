#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/json_fwd.h"

namespace fusewright {

// One kernel, copy or memset on a GPU.
struct Activity {
  std::string name;  // Demangled; "memcpy" and "memset" for those.
  double start_us = 0;
  double duration_us = 0;
  int stream = 0;
  std::array<int, 3> grid = {};
  std::array<int, 3> block = {};
  int registers = 0;
  int shared_bytes = 0;
  // Of a watched call: ran before the call was made, or was still running when its results were taken.
  bool outside_call = false;
};

struct Timing {
  std::vector<double> samples_us;
  double host_us = 0;                // The median time that the call itself took to return.
  std::vector<Activity> activities;  // Of the median run on a GPU, with times counted from its first.

  double median_us() const;
  double spread_us() const;  // Between the first and third quartiles.
};

void to_json(Json& json, const Timing& timing);

double quantile(std::vector<double> values, double fraction);

// A timer makes at least `min_runs` runs, and then goes on until it has `max_runs` or has spent `seconds`.
struct TimingEffort {
  int warm_up_runs = 2;
  int min_runs = 5;
  int max_runs = 100;
  double seconds = 0.5;

  bool wants_more(int runs, double seconds_spent) const {
    return runs < min_runs || (runs < max_runs && seconds_spent < seconds);
  }
};

struct Transfer {
  void* to;
  const void* from;
  size_t bytes;
};

// One call whose results are copied away as it returns, so that nothing finished later can count as its work.
struct WatchedCall {
  std::function<void()> call;
  std::function<std::vector<Transfer>()> results;  // Asked straight after the call, and not timed.
  double gate_seconds = 0;                         // How long a GPU may wait for the call to return.
};

class Timer {
 public:
  virtual ~Timer() = default;

  virtual Timing time(const std::function<void()>& call, const TimingEffort& effort) = 0;
  virtual Timing time_once(const WatchedCall& watched) = 0;
  // Owns up to what has run since the last watched call. Any later kernel is held against the next one.
  virtual void forget_activity() {}

  // The time of a kernel that does nothing but read `bytes`: the floor for any that must read as many.
  virtual double plain_read_us(int64_t bytes) = 0;
};

// Wall-clock time of back-to-back calls, with the caches as the call itself leaves them.
class CpuTimer : public Timer {
 public:
  Timing time(const std::function<void()>& call, const TimingEffort& effort) override;
  Timing time_once(const WatchedCall& watched) override;
  double plain_read_us(int64_t bytes) override;
};

class Stopwatch {
 public:
  Stopwatch();
  double seconds() const;

 private:
  double start_;
};

}  // namespace fusewright
