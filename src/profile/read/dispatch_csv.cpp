// Tables with a row for each dispatch, or for each kernel's totals: rocprof 1 to 3, and `nsys stats`.
#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "profile/amd_metrics.h"
#include "profile/read/csv.h"
#include "profile/read/readers.h"
#include "profile/timeline.h"

namespace fusewright {
namespace {

// Versions of rocprof spell a counter differently: FetchSize, FETCH_SIZE.
std::optional<std::string_view> known_counter(std::string_view spelling) {
  static const std::map<std::string, std::string_view> kByKey = [] {
    std::map<std::string, std::string_view> all;
    for (const std::string_view name : amd::kCounters) all[column_key(name)] = name;
    return all;
  }();
  const auto known = kByKey.find(column_key(spelling));
  return known == kByKey.end() ? std::nullopt : std::optional(known->second);
}

std::string counter_named(std::string_view spelling) {
  return std::string(known_counter(spelling).value_or(spelling));
}

struct DispatchColumns {
  explicit DispatchColumns(const CsvReader& csv)
      : name(csv.column({"kernelname", "name", "direction"})),
        start(csv.column({"starttimestamp", "beginns", "start"})),
        end(csv.column({"endtimestamp", "endns"})),
        duration(csv.column({"duration", "durationns", "totaldurationns", "totaltime"})),
        calls(csv.column({"calls", "instances"})),
        device(csv.column({"agentid", "gpuid", "device"})),
        dispatch(csv.column({"dispatchid", "index", "correlationid"})),
        process(csv.column({"processid", "pid"})),
        counter_name(csv.column({"countername"})),
        counter_value(csv.column({"countervalue"})),
        grid{csv.column({"gridsizex", "gridsize", "grd", "grdx"}), csv.column({"gridsizey", "grdy"}),
             csv.column({"gridsizez", "grdz"})},
        block{csv.column({"workgroupsizex", "workgroupsize", "wgr", "blkx"}),
              csv.column({"workgroupsizey", "blky"}), csv.column({"workgroupsizez", "blkz"})},
        registers{csv.column({"vgprcount", "archvgpr", "vgpr", "regtrd"}),
                  csv.column({"accumvgprcount", "accumvgpr"})},
        shared{csv.column({"ldsblocksize", "ldsperworkgroup", "lds", "groupsegmentsize", "stcsmem"}),
               csv.column({"dymsmem"})},
        scratch(csv.column({"scratchsize", "scratchperworkitem", "scr", "privatesegmentsize"})),
        bytes(csv.column({"bytes"})),
        memory_kinds{csv.column({"srcmemkd"}), csv.column({"dstmemkd"})},
        is_nsys(csv.column({"grdx", "instances"}) >= 0) {}

  bool is_header() const {
    return name >= 0 && ((start >= 0 && (end >= 0 || duration >= 0)) || (calls >= 0 && duration >= 0) ||
                         counter_name >= 0 || block[0] >= 0);
  }

  int name, start, end, duration, calls, device, dispatch, process, counter_name, counter_value;
  std::array<int, 3> grid, block;
  std::array<int, 2> registers, shared;  // Each is the sum of its columns.
  int scratch, bytes;
  std::array<int, 2> memory_kinds;
  bool is_nsys;
};

struct CounterTotal {
  double sum = 0;
  int64_t dispatches = 0;
  const std::string* last_dispatch = nullptr;
};

// Of all dispatches with equal facts.
struct KernelTotals {
  size_t order = 0;
  int64_t launches = 0;
  double total_us = 0;
  std::map<std::string, CounterTotal> counters;
};

class DispatchReader {
 public:
  DispatchReader(CsvReader& csv, Profile& profile) : csv_(csv), columns_(csv), profile_(profile) {
    std::vector<int> numeric;
    for (int i = 0; i < csv.headings().size(); ++i) {
      scales_.push_back(unit_scale(csv.heading_unit(i)));
      numeric.push_back(i);
      if (is_counter_column(i)) counter_columns_.emplace_back(i, counter_named(csv.headings()[i]));
    }
    csv.learn_number_style(numeric);
    profile.format = columns_.is_nsys ? "nsys-csv" : "rocprof-csv";
    // Collecting counters runs the kernels one at a time, so the gaps between them mean nothing.
    is_timeline_ = columns_.start >= 0 && columns_.counter_name < 0 &&
                   counter_columns_.size() == (csv.column({"wavesize"}) >= 0 ? 1 : 0);
  }

  void read() {
    while (csv_.next()) {
      if (csv_.text(columns_.name).empty()) continue;
      is_timeline_ ? add_activity() : add_kernel();
    }
    finish_kernels();
    if (is_timeline_ && !timeline_.empty()) timeline_.finish(profile_, vendor());
    if (untimed_rows_ > 0)
      profile_.notes.push_back(
          fmt::format("Rows without a start and a length were left out: {}.", untimed_rows_));
  }

 private:
  Vendor vendor() const { return columns_.is_nsys ? Vendor::kNvidia : Vendor::kAmd; }

  // rocprof 1 and 2 give each counter a column.
  bool is_counter_column(int column) const {
    static const std::vector<std::string> kOthers = split(
        "index kernelname queueindex grd wgr lds scr vgpr archvgpr accumvgpr sgpr fbar sig obj gridsize "
        "workgroupsize "
        "ldsperworkgroup scratchperworkitem dispatchns beginns endns completens durationns starttimestamp "
        "endtimestamp",
        ' ');
    const std::string key = column_key(csv_.headings()[column]);
    return csv_.column({"wavesize", "obj"}) >= 0 && !key.empty() && !key.ends_with("id") &&
           std::ranges::count(kOthers, key) == 0;
  }

  double figure(int column, double otherwise = 0) const {
    const std::optional<double> value = csv_.number(column);
    return value ? *value * scales_[column] : otherwise;
  }

  std::optional<double> length_us() const {
    if (columns_.duration < 0 && !csv_.number(columns_.start)) return std::nullopt;
    const double length =
        columns_.duration >= 0 ? figure(columns_.duration) : figure(columns_.end) - figure(columns_.start);
    return length > 0 ? std::optional(length / 1e3) : std::nullopt;
  }

  LaunchFacts launch() const {
    std::string name(csv_.text(columns_.name));
    for (const std::string_view suffix : {" [clone .kd]", " (.kd)", ".kd"}) {
      if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
    }
    std::array<double, 3> grid{}, block{};
    for (int axis = 0; axis < 3; ++axis) {
      block[axis] = figure(columns_.block[axis], axis > 0);
      grid[axis] = figure(columns_.grid[axis], axis > 0);
      if (!columns_.is_nsys && block[axis] > 0)
        grid[axis] = std::ceil(grid[axis] / block[axis]);  // AMD counts threads.
    }
    const auto sum = [&](const std::array<int, 2>& parts) {
      return checked_count(figure(parts[0]) + figure(parts[1]), 1e7);
    };
    return {.name = demangled(name),
            .grid = checked_shape(grid[0], grid[1], grid[2]),
            .block = checked_shape(block[0], block[1], block[2]),
            .registers = static_cast<int>(sum(columns_.registers)),
            .shared_bytes = sum(columns_.shared),
            .local_bytes = checked_count(figure(columns_.scratch))};
  }

  int device_id() {
    const std::string_view text = csv_.text(columns_.device);
    const auto [entry, is_new] = device_ids_.try_emplace(std::string(text), device_ids_.size());
    if (is_new && columns_.is_nsys) {
      timeline_.describe_device(entry->second, {.name = std::string(text.substr(0, text.rfind(" (")))});
    }
    return entry->second;
  }

  void add_activity() {
    const std::optional<double> length = length_us();
    if (!length || !csv_.number(columns_.start)) {
      ++untimed_rows_;
      return;
    }
    const double start = figure(columns_.start);
    origin_ = origin_.value_or(start);
    const DeviceSpan interval{device_id(), (start - *origin_) / 1e3, *length};
    const std::string_view name = csv_.text(columns_.name);
    if (name.starts_with("[CUDA mem") || name.starts_with("MEMORY_COPY_") || name.starts_with("HOST_TO_") ||
        name.starts_with("DEVICE_TO_")) {
      const auto is_pageable = [&](int column) { return csv_.text(column) == "Pageable"; };
      timeline_.add_copy(copy_kind(name), std::ranges::any_of(columns_.memory_kinds, is_pageable),
                         figure(columns_.bytes), interval);
    } else {
      timeline_.add_kernel(launch(), interval);
    }
  }

  // rocprofv3 gives each counter of a dispatch a row, and a raw counter may have one for each of the chip's
  // units.
  void add_kernel() {
    const std::string key = columns_.counter_name < 0
                                ? std::to_string(csv_.line())
                                : fmt::format("{} {} {}", csv_.text(columns_.process),
                                              csv_.text(columns_.dispatch), csv_.text(columns_.name));
    const auto [dispatch, is_new] = dispatches_.try_emplace(key);
    if (is_new) {
      dispatch->second = &totals_.try_emplace(launch(), KernelTotals{.order = totals_.size()}).first->second;
      dispatch->second->launches += std::max<int64_t>(1, checked_count(figure(columns_.calls)));
      dispatch->second->total_us += length_us().value_or(0);
    }
    const auto add = [&, &seen = *dispatch](const std::string& counter, std::optional<double> value) {
      if (!value) return;
      CounterTotal& total = seen.second->counters[counter];
      total.sum += *value;
      total.dispatches += std::exchange(total.last_dispatch, &seen.first) != &seen.first;
    };
    add(counter_named(csv_.text(columns_.counter_name)), csv_.number(columns_.counter_value));
    for (const auto& [column, counter] : counter_columns_) {
      add(counter, known_counter(counter) ? csv_.number(column) : csv_.number_if_any(column));
    }
  }

  void finish_kernels() {
    profile_.kernels.resize(totals_.size());
    for (const auto& [launch, totals] : totals_) {
      ProfiledKernel& kernel = profile_.kernels[totals.order];
      kernel = {launch, {.vendor = vendor()}, totals.launches};
      if (totals.total_us > 0) kernel.total_us = totals.total_us;
      for (const auto& [name, total] : totals.counters)
        kernel.metrics.set(name, total.sum / total.dispatches);
    }
  }

  CsvReader& csv_;
  const DispatchColumns columns_;
  Profile& profile_;
  bool is_timeline_ = false;
  int64_t untimed_rows_ = 0;
  std::vector<double> scales_;
  std::vector<std::pair<int, std::string>> counter_columns_;
  std::optional<double> origin_;
  std::map<std::string, int> device_ids_;
  std::map<LaunchFacts, KernelTotals> totals_;
  std::unordered_map<std::string, KernelTotals*> dispatches_;
  TimelineBuilder timeline_;
};

}  // namespace

std::optional<Profile> read_dispatch_csv(std::string_view text) {
  std::optional<CsvReader> csv = CsvReader::open(text, [](const CsvReader& header) {
    return header.column({"kernelname", "name", "direction"}) >= 0 && DispatchColumns(header).is_header();
  });
  if (!csv) return std::nullopt;
  Profile profile;
  DispatchReader(*csv, profile).read();
  if (csv->truncated()) profile.damage = fmt::format("it is truncated in line {}", csv->line());
  if (profile.kernels.empty() && !profile.timeline) {
    throw input_error("{}", profile.damage.value_or("it has a header but no timed kernels"));
  }
  return profile;
}

}  // namespace fusewright
