#include "profile/timeline.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace fusewright {
namespace {

constexpr size_t kGapsKept = 5;

}  // namespace

void TimelineBuilder::add_kernel(const LaunchFacts& launch, const DeviceSpan& interval) {
  auto& [facts, total] = *kernels_.try_emplace(launch).first;
  total = {interval.device, total.launches + 1, total.total_us + interval.length_us};
  activities_.push_back({interval, &facts.name});
}

void TimelineBuilder::add_copy(const std::string& kind, bool pageable, double bytes,
                               const DeviceSpan& interval) {
  CopyTotal& total = copies_.try_emplace({kind, pageable}, CopyTotal{kind, pageable}).first->second;
  total.count += 1;
  total.bytes += bytes;
  total.total_us += interval.length_us;
  activities_.push_back({interval, &total.kind});
}

Timeline TimelineBuilder::measure_gaps() {
  std::ranges::sort(activities_, {}, [](const Activity& activity) {
    return std::pair(activity.interval.device, activity.interval.start_us);
  });
  Timeline timeline;
  std::vector<Gap>& longest = timeline.longest_gaps;
  const Activity* last = nullptr;  // The one that ends latest so far; streams overlap.
  double origin = 0;
  for (const Activity& activity : activities_) {
    const auto [device, start, length] = activity.interval;
    const bool first = last == nullptr || last->interval.device != device;
    if (first) origin = start;
    const double end = first ? start : last->interval.start_us + last->interval.length_us;
    const double gap = start - end;
    if (gap > 0 && gap <= Timeline::kShortGapUs) {
      timeline.short_gaps += 1;
      timeline.short_gaps_us += gap;
    }
    if (gap > 0 && (longest.size() < kGapsKept || gap > longest.back().length_us)) {
      longest.insert(std::ranges::upper_bound(longest, gap, std::greater(), &Gap::length_us),
                     {end - origin, gap, *last->name, *activity.name});
      longest.resize(std::min(longest.size(), kGapsKept));
    }
    if (start + length < end) continue;
    timeline.span_us += gap + length;
    timeline.busy_us += length + std::min(gap, 0.0);
    last = &activity;
  }
  return timeline;
}

void TimelineBuilder::finish(Profile& profile, Vendor vendor) {
  for (const auto& [launch, total] : kernels_) {
    ProfiledDevice device = devices_[total.device];
    device.vendor = vendor;
    profile.kernels.push_back({launch, device, total.launches, total.total_us});
  }
  std::ranges::stable_sort(profile.kernels, std::greater(), &ProfiledKernel::total_us);
  profile.timeline = measure_gaps();
  for (const auto& copy : copies_) profile.timeline->copies.push_back(copy.second);
  std::ranges::stable_sort(profile.timeline->copies, std::greater(), &CopyTotal::total_us);
}

std::string copy_kind(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
      {"memset", "memset"},       {"hosttodevice", "host to device"},     {"htod", "host to device"},
      {"dtoh", "device to host"}, {"devicetohost", "device to host"},     {"dtod", "device to device"},
      {"ptop", "peer to peer"},   {"devicetodevice", "device to device"}, {"peertopeer", "peer to peer"}};
  std::string letters = to_lower(name);
  std::erase_if(letters, [](unsigned char c) { return std::isalpha(c) == 0; });
  for (const auto& [spelling, kind] : kSpellings) {
    if (letters.find(spelling) != std::string::npos) return std::string(kind);
  }
  return "other copy";
}

}  // namespace fusewright
