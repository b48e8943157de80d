#include <archive.h>
#include <archive_entry.h>

#include "base/checksum.h"
#include "base/error.h"
#include "base/json.h"
#include "package/engine_archive.h"
#include "runtime/manifest.h"
#include "support/zip.h"

namespace fusewright {

EngineFiles read_engine_captures(std::string_view bytes, const std::string& origin) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(), archive_read_free);
  const auto damaged = [&] {
    return input_error("{} is not an engine's .tgz, or is truncated or damaged. Copy or compile it again.",
                       origin);
  };
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_format_tar(reader.get());
  if (archive_read_open_memory(reader.get(), bytes.data(), bytes.size()) != ARCHIVE_OK) throw damaged();

  EngineFiles kept;
  std::map<std::string, std::string> checksums;
  size_t inflation_left = bytes.size() * ZipArchive::kMaxInflation + ZipArchive::kInflationAllowance;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    if (status < ARCHIVE_WARN || archive_entry_pathname(entry) == nullptr) throw damaged();
    const size_t size = archive_entry_size(entry);
    if (size > inflation_left) {
      throw input_error("{} unpacks to over {} times its size", origin, ZipArchive::kMaxInflation);
    }
    inflation_left -= size;
    std::string contents(size, '\0');
    if (size > 0 && archive_read_data(reader.get(), contents.data(), size) != std::ssize(contents))
      throw damaged();
    const std::string name = Path(archive_entry_pathname(entry)).lexically_normal();
    checksums[name] = checksum(contents);
    if (name.ends_with(kManifestFile) || name.ends_with(kCapturedOutputsFile) ||
        name.ends_with(kCapturedReportFile))
      kept[name] = std::move(contents);
  }
  // One that was unpacked and packed again may have gained a folder.
  Path folder;
  for (const auto& [name, contents] : kept) {
    if (Path(name).filename() == kManifestFile && !kept.contains(folder / kManifestFile))
      folder = Path(name).parent_path();
  }
  if (!kept.contains(folder / kManifestFile)) throw damaged();
  EngineFiles files = {{kManifestFile, kept[folder / kManifestFile]}};
  const Json manifest = parse_manifest(files[kManifestFile], origin);
  for (const auto& [name, sum] : manifest["files"].items()) {
    check_engine_file(manifest, name, checksums[folder / name], origin);
    if (auto found = kept.extract(folder / name)) files[name] = std::move(found.mapped());
  }
  return files;
}

}  // namespace fusewright
