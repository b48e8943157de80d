#include "package/engine_archive.h"

#include "base/checksum.h"
#include "base/embedded.h"
#include "base/json.h"
#include "runtime/manifest.h"
#include "support/archive_writer.h"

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

}  // namespace fusewright
