#include "profile/analysis.h"

#include <algorithm>

#include "base/text.h"
#include "profile/amd_metrics.h"
#include "profile/ncu_metrics.h"
#include "profile/roofline.h"

namespace fusewright {
namespace {

// A kernel that keeps no unit this busy is waiting, not working.
constexpr double kBusyEnough = 0.6;
// Above this share of DRAM's peak, little is left to win without moving fewer bytes.
constexpr double kDramNearlyFull = 0.8;
constexpr double kTinyKernelUs = 5;

Throughput throughput_of(const ProfiledKernel& kernel) {
  const Metrics& metrics = kernel.metrics;
  const auto share = [&](std::string_view name) {
    const std::optional<double> percent = metrics.find(name);
    return percent ? std::optional(*percent / 100) : std::nullopt;
  };
  if (kernel.device.vendor != Vendor::kAmd) {
    return {share(ncu::kComputeBusy),     share(ncu::kMemoryBusy), share(ncu::kDramBusy),
            share(ncu::kL1Busy),          share(ncu::kL2Busy),     share(ncu::kTensorBusy),
            metrics.find(ncu::kDramRate), share(ncu::kL1HitRate),  share(ncu::kL2HitRate)};
  }
  Throughput throughput{.compute = std::max(share(amd::kVectorBusy), share(amd::kMatrixBusy)),
                        .memory = share(amd::kMemoryBusy),
                        .tensor = share(amd::kMatrixBusy),
                        .l2_hit_rate = share(amd::kL2HitRate)};
  const double kibibytes = metrics.or_zero(amd::kFetchSize) + metrics.or_zero(amd::kWriteSize);
  if (kibibytes > 0 && kernel.total_us)
    throughput.dram_bytes_per_second = kibibytes * 1024 / *kernel.mean_us() * 1e6;
  return throughput;
}

std::vector<Stall> stalls_of(const Metrics& metrics) {
  std::vector<Stall> stalls;
  double total = 0;
  for (const auto& [name, cycles] : metrics.all()) {
    if (!name.starts_with(ncu::kStallPrefix) || !name.ends_with(ncu::kStallSuffix) || !(cycles > 0)) continue;
    const std::string reason = replace_all(name.substr(ncu::kStallPrefix.size()), ncu::kStallSuffix, "");
    total += cycles;
    // A warp in these two states is issuing or could issue.
    if (reason != "selected" && reason != "not_selected") stalls.push_back({reason, cycles});
  }
  for (Stall& stall : stalls) stall.share /= total;
  std::erase_if(stalls, [](const Stall& stall) { return !(stall.share >= 0.01); });
  std::ranges::stable_sort(stalls, std::greater(), &Stall::share);
  return stalls;
}

std::string_view advice_for_stall(std::string_view reason) {
  static const std::map<std::string_view, std::string_view> kAdvice{
      {"long_scoreboard",
       "Warps wait for global memory. Keep more bytes in flight: 16-byte loads, several for each thread "
       "before the first is used."},
      {"short_scoreboard",
       "Warps wait for shared memory or special functions. Load the next values before using these."},
      {"mio_throttle",
       "The queue to shared memory is full. Use fewer, wider accesses, and keep more in registers."},
      {"lg_throttle", "The queue to global memory is full. Use fewer, wider accesses, and fewer atomics."},
      {"barrier",
       "Warps wait at barriers. Even out their work, or use smaller blocks so that others run meanwhile."},
      {"membar", "Warps wait at memory fences. Use fewer, or narrow their scope."},
      {"wait",
       "Each instruction waits for the one before. Interleave independent work, with several accumulators."},
      {"no_instruction", "Warps wait for their code. Unroll less, or give each launch more work."},
      {"imc_miss",
       "Warps wait for their first constants, as in any short kernel. Give each launch more work."}};
  const auto advice = kAdvice.find(reason);
  return advice == kAdvice.end() ? "No unit is kept busy. Give each thread more independent work."
                                 : advice->second;
}

void name_the_bound(KernelAnalysis& analysis) {
  const Throughput& busy = analysis.throughput;
  if (!busy.compute || !busy.memory) return;
  if (std::max(*busy.compute, *busy.memory) < kBusyEnough) {
    analysis.bound = "latency";
    analysis.advice = advice_for_stall(analysis.stalls.empty() ? "" : analysis.stalls[0].reason);
  } else if (*busy.compute > *busy.memory) {
    analysis.bound = "compute";
    analysis.advice =
        busy.tensor.value_or(0) >= kBusyEnough
            ? "The tensor cores are busy. To go faster, use a narrower type or do less arithmetic."
            : "The multiprocessors are busy. To go faster, run fewer instructions for each element.";
  } else {
    analysis.bound = "memory";
    const double dram = busy.dram.value_or(*busy.memory);
    analysis.advice =
        dram >= kDramNearlyFull
            ? "DRAM is near its peak. To go faster, move fewer bytes: fuse, or store narrower types."
        : dram >= *busy.memory - 0.05
            ? advice_for_stall("long_scoreboard")
            : "L1, shared memory or L2 is busier than DRAM. Reuse more in registers, and widen the accesses.";
  }
}

void rank(std::vector<Finding>& findings) {
  std::erase_if(findings,
                [](const Finding& finding) { return !(finding.gain >= kLeastGain) && !finding.masked; });
  for (Finding& finding : findings) finding.gain = std::min(finding.gain, 0.99);
  std::ranges::stable_sort(findings, std::greater(), &Finding::gain);
}

}  // namespace

KernelAnalysis analyse_kernel(const ProfiledKernel& kernel, std::optional<double> roofline_share) {
  if (kernel.device.vendor == Vendor::kCpu) return {};
  KernelAnalysis analysis{.throughput = throughput_of(kernel),
                          .roofline_share = roofline_share,
                          .occupancy = occupancy_of(kernel),
                          .stalls = stalls_of(kernel.metrics)};
  name_the_bound(analysis);
  std::vector<Finding> findings = counter_findings(kernel, analysis);
  for (Finding& finding : launch_findings(kernel, analysis)) findings.push_back(std::move(finding));
  if (roofline_share) {
    for (Finding& finding : findings) finding.gain = std::min(finding.gain, 1 - *roofline_share);
  }
  rank(findings);
  analysis.findings = std::move(findings);
  return analysis;
}

std::vector<Finding> timeline_findings(const Profile& profile) {
  if (!profile.timeline || profile.timeline->span_us <= 0) return {};
  const Timeline& timeline = *profile.timeline;
  const double span = timeline.span_us;
  const double long_gaps = span - timeline.busy_us - timeline.short_gaps_us;
  double host_copies = 0, pageable = 0, tiny_us = 0;
  int64_t tiny_launches = 0;
  for (const CopyTotal& copy : timeline.copies) {
    if (copy.kind.find("host") != std::string::npos)
      (copy.pageable ? pageable : host_copies) += copy.total_us;
  }
  for (const ProfiledKernel& kernel : profile.kernels) {
    if (kernel.mean_us() > kTinyKernelUs) continue;
    tiny_launches += kernel.launches;
    tiny_us += *kernel.total_us;
  }
  std::vector<Finding> findings{
      {"launch-gaps", timeline.short_gaps_us / span, "short_gaps_us", timeline.short_gaps_us,
       fmt::format("the GPU waits {} in {} short gaps between launches",
                   format_microseconds(timeline.short_gaps_us), timeline.short_gaps),
       "Replay the launches from a CUDA graph, or fuse them into fewer kernels."},
      {"idle-gpu", long_gaps / span, "long_gaps_us", long_gaps,
       fmt::format("the GPU waits {} for the host, in gaps of over {} us", format_microseconds(long_gaps),
                   Timeline::kShortGapUs),
       "Warm up before tracing. Then look at what the host does in the longest gaps: .item(), allocation, "
       "loading data."},
      // Pinned memory is about twice as fast.
      {"pageable-copies", pageable / 2 / span, "pageable_copies_us", pageable,
       fmt::format("copies to and from pageable memory take {}", format_microseconds(pageable)),
       "Keep the data on the GPU, or pin the host's buffers (pin_memory=True) and copy with "
       "non_blocking=True."},
      {"host-copies", host_copies / 2 / span, "host_copies_us", host_copies,
       fmt::format("copies between host and device take {}", format_microseconds(host_copies)),
       "Keep the data on the GPU, or overlap the copies with kernels on another stream."}};
  if (tiny_launches >= 10) {
    findings.push_back({"tiny-kernels", tiny_us / 2 / span, "tiny_kernels_us", tiny_us,
                        fmt::format("{} launches of under {} us take {}", tiny_launches, kTinyKernelUs,
                                    format_microseconds(tiny_us)),
                        "Fuse them: `fusewright generate` does that for a model."});
  }
  rank(findings);
  return findings;
}

}  // namespace fusewright
