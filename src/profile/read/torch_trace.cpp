// The Chrome trace that torch.profiler exports. It is streamed, since traces reach gigabytes.
#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/json.h"
#include "profile/read/readers.h"
#include "profile/timeline.h"

namespace fusewright {
namespace {

// An event or a device, with the fields of its "args" beside its own.
struct TraceRecord {
  std::string phase, category, name, thread;
  double start = 0, length = -1, device = 0, bytes = 0, registers = 0, shared = 0;
  double id = 0, major = 0, minor = 0, multiprocessors = 0, warp_size = 0;
  std::vector<double> grid, block;
};

std::array<int64_t, 3> shape_of_list(const std::vector<double>& list) {
  return list.size() == 3 ? checked_shape(list[0], list[1], list[2]) : std::array<int64_t, 3>{};
}

// Operators nest, so each is given the time that none of its children took.
class OperatorTimes {
 public:
  void add(const TraceRecord& event) {
    threads_[event.thread].push_back({event.start, event.start + event.length, &totals_[event.name]});
  }

  void finish(Profile& profile) {
    for (auto& [thread, calls] : threads_) {
      std::ranges::stable_sort(calls, {}, [](const Call& call) { return std::pair(call.start, -call.end); });
      std::vector<const Call*> open;
      for (const Call& call : calls) {
        while (!open.empty() && open.back()->end <= call.start) open.pop_back();
        if (!open.empty()) open.back()->total->second -= std::min(call.end, open.back()->end) - call.start;
        call.total->first += 1;
        call.total->second += call.end - call.start;
        open.push_back(&call);
      }
    }
    for (const auto& [name, total] : totals_) {
      profile.kernels.push_back({{.name = name}, {.vendor = Vendor::kCpu}, total.first, total.second});
    }
    std::ranges::stable_sort(profile.kernels, std::greater(), &ProfiledKernel::total_us);
  }

 private:
  using Total = std::pair<int64_t, double>;  // Calls, and microseconds.
  struct Call {
    double start, end;
    Total* total;
  };

  std::map<std::string, Total> totals_;
  std::map<std::string, std::vector<Call>> threads_;
};

class TraceReader : public nlohmann::json_sax<Json> {
 public:
  Profile finish() {
    Profile profile{.format = "torch-trace", .damage = damage_};
    if (!timeline_.empty()) {
      timeline_.finish(profile, vendor_);
      return profile;
    }
    operators_.finish(profile);
    if (profile.kernels.empty()) {
      throw input_error("{}. Write a trace with torch.profiler.profile() and export_chrome_trace()",
                        damage_.value_or("this JSON holds no kernels or operators"));
    }
    profile.notes.emplace_back(
        "The trace has no GPU activity, so these are CPU operators, without their children's time.");
    return profile;
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool number_integer(number_integer_t value) override { return number(static_cast<double>(value)); }
  bool number_unsigned(number_unsigned_t value) override { return number(static_cast<double>(value)); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return number(value); }

  bool string(string_t& value) override {
    if (!in_record() || depth_ != list_depth_ + 1) return true;
    if (key_ == "ph") record_.phase = value;
    if (key_ == "cat") record_.category = value;
    if (key_ == "name") record_.name = value;
    if (key_ == "tid" || key_ == "pid") record_.thread += value + " ";
    if (key_ == "ts" || key_ == "dur") number(std::strtod(value.c_str(), nullptr));
    return true;
  }

  bool key(string_t& name) override {
    key_storage_ = name;
    key_ = key_storage_;
    return true;
  }

  bool start_object(size_t /*size*/) override {
    if (++depth_ == list_depth_ + 1) record_ = {};
    return check_depth();
  }

  bool end_object() override {
    if (list_depth_ > 0 && depth_ == list_depth_ + 1) lists_devices_ ? add_device() : add_event();
    --depth_;
    return true;
  }

  bool start_array(size_t /*size*/) override {
    ++depth_;
    if (depth_ == 1 ||
        (depth_ == 2 && list_depth_ == 0 && (key_ == "traceEvents" || key_ == "deviceProperties"))) {
      list_depth_ = depth_;
      lists_devices_ = key_ == "deviceProperties";
    }
    return check_depth();
  }

  bool end_array() override {
    if (depth_-- == list_depth_) list_depth_ = 0;
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    damage_ = fmt::format("the JSON is truncated or damaged at byte {}", position);
    return false;
  }

 private:
  bool in_record() const { return list_depth_ > 0 && depth_ > list_depth_; }

  bool check_depth() const {
    if (depth_ > kMaxJsonDepth) throw input_error("it is nested more than {} deep", kMaxJsonDepth);
    return true;
  }

  bool number(double value) {
    static constexpr std::pair<std::string_view, double TraceRecord::*> kFields[] = {
        {"ts", &TraceRecord::start},
        {"dur", &TraceRecord::length},
        {"device", &TraceRecord::device},
        {"bytes", &TraceRecord::bytes},
        {"registers per thread", &TraceRecord::registers},
        {"shared memory", &TraceRecord::shared},
        {"id", &TraceRecord::id},
        {"computeMajor", &TraceRecord::major},
        {"computeMinor", &TraceRecord::minor},
        {"numSms", &TraceRecord::multiprocessors},
        {"warpSize", &TraceRecord::warp_size}};
    if (!in_record()) return true;
    if (key_ == "grid") record_.grid.push_back(value);
    if (key_ == "block") record_.block.push_back(value);
    if (key_ == "tid" || key_ == "pid") record_.thread += std::to_string(checked_count(value, 1e18)) + " ";
    for (const auto& [name, field] : kFields) {
      if (key_ == name) record_.*field = value;
    }
    return true;
  }

  void add_device() {
    if (record_.warp_size == 64 || record_.name.starts_with("AMD")) vendor_ = Vendor::kAmd;
    timeline_.describe_device(
        static_cast<int>(checked_count(record_.id, 1e7)),
        {.name = record_.name,
         .capability = vendor_ == Vendor::kAmd
                           ? 0
                           : static_cast<int>(checked_count(10 * record_.major + record_.minor, 999)),
         .multiprocessors = static_cast<int>(checked_count(record_.multiprocessors, 1e7))});
  }

  void add_event() {
    if (record_.phase != "X" || record_.length < 0) return;
    const std::string_view category = record_.category;
    const DeviceSpan interval{static_cast<int>(checked_count(record_.device, 1e7)), record_.start,
                              record_.length};
    // The capitalised names are those of PyTorch 1.
    if (category == "kernel" || category == "Kernel") {
      timeline_.add_kernel({.name = demangled(record_.name),
                            .grid = shape_of_list(record_.grid),
                            .block = shape_of_list(record_.block),
                            .registers = static_cast<int>(checked_count(record_.registers, 1e7)),
                            .shared_bytes = checked_count(record_.shared)},
                           interval);
    } else if (category == "gpu_memcpy" || category == "gpu_memset" || category == "Memcpy" ||
               category == "Memset") {
      timeline_.add_copy(copy_kind(record_.name), record_.name.find("Pageable") != std::string::npos,
                         record_.bytes, interval);
    } else if (category == "cpu_op" || category == "Operator") {
      operators_.add(record_);
    }
  }

  int depth_ = 0;
  int list_depth_ = 0;  // Of the list of events or devices that is being read, or 0.
  bool lists_devices_ = false;
  std::string key_storage_;
  std::string_view key_;
  TraceRecord record_;
  Vendor vendor_ = Vendor::kNvidia;
  TimelineBuilder timeline_;
  OperatorTimes operators_;
  std::optional<std::string> damage_;
};

}  // namespace

Profile read_torch_trace(std::string_view text) {
  TraceReader reader;
  Json::sax_parse(text.begin(), text.end(), &reader);
  return reader.finish();
}

}  // namespace fusewright
