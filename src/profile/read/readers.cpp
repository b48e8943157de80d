#include "profile/read/readers.h"

#include <archive.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "profile/ncu_metrics.h"
#include "support/encoding.h"
#include "support/scratch.h"

namespace fusewright {
namespace {

using namespace std::string_view_literals;

constexpr size_t kMaxUnpackedBytes = size_t{4} << 30;

bool is_compressed(std::string_view bytes) {
  return bytes.starts_with("\x28\xB5\x2F\xFD") || bytes.starts_with("\x1F\x8B") ||
         bytes.starts_with(
             "\xFD"
             "7zXZ");
}

// What comes before any damage, which `damage` then describes.
std::string decompress(std::string_view bytes, std::optional<std::string>& damage) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(), archive_read_free);
  archive_read_support_filter_zstd(reader.get());
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_filter_xz(reader.get());
  archive_read_support_format_raw(reader.get());
  archive_entry* entry = nullptr;
  int status = archive_read_open_memory(reader.get(), bytes.data(), bytes.size());
  if (status == ARCHIVE_OK) status = archive_read_next_header(reader.get(), &entry);
  std::string unpacked;
  while (status == ARCHIVE_OK) {
    const void* block = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    status = archive_read_data_block(reader.get(), &block, &size, &offset);
    if (status == ARCHIVE_OK) unpacked.append(static_cast<const char*>(block), size);
    if (unpacked.size() > kMaxUnpackedBytes) {
      throw input_error("it unpacks to more than 4 GiB; unpack it yourself, or profile fewer launches");
    }
  }
  if (status != ARCHIVE_EOF) damage = "the compressed stream is truncated or damaged";
  return unpacked;
}

Profile read_text(std::string_view text, const MetricFilter& wanted) {
  const std::string_view start = trim(text.substr(0, 4096));
  const bool opens_list = start.starts_with('[') && trim(start.substr(1)).starts_with('{');
  if (start.starts_with('{') || opens_list) return read_torch_trace(text);
  if (auto profile = read_ncu_csv(text, wanted)) return std::move(*profile);
  if (auto profile = read_dispatch_csv(text)) return std::move(*profile);
  if (auto profile = read_amd_isa(text)) return std::move(*profile);
  if (const size_t at = text.find("==ERROR=="); at != std::string_view::npos) {
    throw input_error("it holds no kernels, because ncu failed: {}",
                      text.substr(at, text.find('\n', at) - at));
  }
  if (text.find("==PROF==") != std::string_view::npos || text.find("Section: ") != std::string_view::npos) {
    throw input_error("this is ncu's text for people. Save a report or a table instead:\n  {}",
                      kFullNcuCommand);
  }
  throw input_error(
      "this is not a profile that Fusewright reads. It reads .ncu-rep and .ncu-repz, `ncu --csv`, Nsight "
      "Systems' "
      "SQLite and CSV, PyTorch profiler traces, rocprof CSV and AMD ISA listings. A table needs its header "
      "as the profiler wrote it, with the column of kernel names");
}

// Past this many, launches with equal facts become one entry, for which the longest speaks.
void merge_many_launches(Profile& profile) {
  constexpr size_t kMostLaunchesApart = 10'000;
  if (!profile.from_nsight_compute() || profile.kernels.size() <= kMostLaunchesApart) return;
  std::vector<ProfiledKernel> merged;
  std::map<LaunchFacts, size_t> index;
  for (ProfiledKernel& kernel : profile.kernels) {
    const auto [entry, is_new] = index.try_emplace(kernel.launch, merged.size());
    if (is_new) {
      merged.push_back(std::move(kernel));
      continue;
    }
    ProfiledKernel& alike = merged[entry->second];
    alike.launches += kernel.launches;
    if (kernel.total_us) alike.total_us = alike.total_us.value_or(0) + *kernel.total_us;
    if (kernel.metrics.find(ncu::kDuration) > alike.metrics.find(ncu::kDuration))
      alike.metrics = std::move(kernel.metrics);
  }
  profile.notes.push_back(fmt::format(
      "There are {} launches, so those of one name and shape are merged, with the counters of the longest.",
      profile.kernels.size()));
  profile.kernels = std::move(merged);
}

Profile read_contents(const Path& path, std::string_view bytes, bool unpacked, const MetricFilter& wanted) {
  if (trim(bytes).empty()) throw input_error("it is empty");
  if (bytes.starts_with("NVR\0"sv) || "NVR\0"sv.starts_with(bytes)) return read_ncu_report(bytes, wanted);
  if (bytes.starts_with("SQLite format 3")) {
    if (!unpacked) return read_nsys_database(path);
    const ScratchFolder scratch;
    write_file(scratch / "trace.sqlite", bytes);
    return read_nsys_database(scratch / "trace.sqlite");
  }
  if (bytes.starts_with("NVIDIA Tegra Profiler Report") || path.extension() == ".nsys-rep") {
    throw input_error(
        "only Nsight Systems reads its own format. Convert it first:\n  nsys export --type sqlite {}",
        path.string());
  }
  std::string converted;
  return read_text(as_utf8(bytes, converted), wanted);
}

}  // namespace

Profile read_profile(const Path& path, const MetricFilter& extra) {
  const MappedFile file(path);
  const MetricFilter wanted = [&](std::string_view name) {
    return is_analysed_metric(name) || (extra && extra(name));
  };
  try {
    const bool compressed = is_compressed(file.bytes());
    std::optional<std::string> damage;
    const std::string unpacked = compressed ? decompress(file.bytes(), damage) : "";
    if (damage && unpacked.empty()) {
      throw input_error("{}. Copy it again, or collect it again{}", *damage,
                        path.extension() == ".ncu-repz" ? fmt::format(":\n  {}", kFullNcuCommand) : "");
    }
    Profile profile = read_contents(path, compressed ? unpacked : file.bytes(), compressed, wanted);
    merge_many_launches(profile);
    if (!profile.damage) profile.damage = damage;
    return profile;
  } catch (const Error& error) {
    throw Error(error.fault(), fmt::format("{}: {}", path.string(), error.what()));
  }
}

}  // namespace fusewright
