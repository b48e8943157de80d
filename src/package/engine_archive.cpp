#include "package/engine_archive.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/checksum.h"
#include "base/embedded.h"
#include "base/error.h"
#include "base/json.h"
#include "runtime/manifest.h"
#include "support/archive_writer.h"
#include "support/zip.h"

namespace fusewright {

std::span<const EmbeddedFile> engine_support_files();

void add_engine_runtime(EngineFiles& files) {
  for (const Path name : {kDemoFile, "include/fusewright_engine.h", "lib/libfusewright_engine.so",
                          "lib/cmake/FusewrightEngine/FusewrightEngineConfig.cmake"}) {
    files[name] = embedded_contents(engine_support_files(), name.filename().string());
  }
}

void add_engine_manifest(EngineFiles& files, Json manifest) {
  files.erase(kManifestFile);
  for (const auto& [name, contents] : files) manifest["files"][name] = checksum(contents);
  files[kManifestFile] = sealed_manifest(std::move(manifest));
}

void write_engine_folder(const Path& folder, const EngineFiles& files) {
  for (const auto& [name, contents] : files) write_file(folder / name, contents);
  std::filesystem::permissions(folder / kDemoFile, std::filesystem::perms::owner_all);
}

void write_engine_archive(const Path& path, const EngineFiles& files) {
  ArchiveWriter writer(ArchiveWriter::Format::kTarGzip);
  for (const auto& [name, contents] : files) writer.add(name, contents, name == kDemoFile);
  write_file(path, writer.finish());
}

EngineFiles read_engine_captures(const Path& path) {
  const MappedFile file(path);
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(), archive_read_free);
  const auto damaged = [&] {
    return input_error("{} is not an engine's .tgz, or is truncated or damaged. Copy or compile it again.",
                       path.string());
  };
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_format_tar(reader.get());
  if (archive_read_open_memory(reader.get(), file.bytes().data(), file.bytes().size()) != ARCHIVE_OK)
    throw damaged();

  EngineFiles kept;
  std::map<std::string, std::string> checksums;
  size_t inflation_left = file.bytes().size() * ZipArchive::kMaxInflation + ZipArchive::kInflationAllowance;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    if (status < ARCHIVE_WARN || archive_entry_pathname(entry) == nullptr) throw damaged();
    const size_t size = archive_entry_size(entry);
    if (size > inflation_left) {
      throw input_error("{} unpacks to over {} times its size", path.string(), ZipArchive::kMaxInflation);
    }
    inflation_left -= size;
    std::string contents(size, '\0');
    if (size > 0 && archive_read_data(reader.get(), contents.data(), size) != std::ssize(contents))
      throw damaged();
    const std::string name = Path(archive_entry_pathname(entry)).lexically_normal();
    checksums[name] = checksum(contents);
    if (name == kManifestFile || name == kCapturedOutputsFile || name == kCapturedReportFile)
      kept[name] = std::move(contents);
  }
  if (!kept.contains(kManifestFile)) throw damaged();
  const Json manifest = parse_manifest(kept[kManifestFile], path.string());
  for (const auto& [name, sum] : manifest.at("files").items())
    check_engine_file(manifest, name, checksums[name], path.string());
  std::erase_if(kept, [&](const auto& each) {
    return each.first != kManifestFile && !manifest["files"].contains(each.first);
  });
  return kept;
}

}  // namespace fusewright
