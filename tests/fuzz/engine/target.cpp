#include "base/checksum.h"
#include "base/error.h"
#include "base/json.h"
#include "package/engine_archive.h"
#include "runtime/manifest.h"
#include "support/archive_writer.h"

namespace fusewright {
namespace {

// A changed manifest would never get past its checksum, so an input that is JSON is sealed and packed first.
std::string archive_from(std::string_view input) {
  if (!input.starts_with('{')) return std::string(input);
  ArchiveWriter writer(ArchiveWriter::Format::kTarGzip);
  writer.add(kManifestFile, sealed_manifest(parse_json(input, "the input")));
  writer.add(kCapturedReportFile, "");
  return writer.finish();
}

}  // namespace
}  // namespace fusewright

// Takes a .tgz, a plain .tar or a manifest. Whatever is given back must be what the manifest vouches for.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace fusewright;
  EngineFiles files;
  try {
    files = read_engine_captures(archive_from({data, size}), "the input");
  } catch (const Error&) {
    return 0;
  }
  const Json sums = parse_manifest(files.extract(kManifestFile).mapped(), "the input")["files"];
  for (const auto& [name, contents] : files)
    FUSEWRIGHT_CHECK(sums.at(name) == checksum(contents), "{} was not checked", name);
  return 0;
}
