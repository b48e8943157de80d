#pragma once

// The files of an engine's .tgz. runtime/manifest.h names those that running it needs.

#include <map>
#include <string>

#include "base/files.h"
#include "base/json_fwd.h"

namespace fusewright {

inline constexpr const char* kDemoFile = "bin/fusewright_inference_demo";
inline constexpr const char* kKernelsFolder = "share/fusewright/kernels/";
inline constexpr const char* kSampleInputsFile = "share/fusewright/captured/inputs.npz";
inline constexpr const char* kCapturedOutputsFile = "share/fusewright/captured/outputs.npz";
inline constexpr const char* kCapturedReportFile = "share/fusewright/captured/report.json";

using EngineFiles = std::map<std::string, std::string>;

// Adds the demo, the runtime library, its header and its CMake config.
void add_engine_runtime(EngineFiles& files);
// Writes the manifest, with a checksum of each other file.
void add_engine_manifest(EngineFiles& files, Json manifest);

void write_engine_folder(const Path& folder, const EngineFiles& files);
void write_engine_archive(const Path& path, const EngineFiles& files);

// Checks every file of a .tgz against its manifest, and gives the manifest and what was captured. Nothing is
// unpacked to disk.
EngineFiles read_engine_captures(std::string_view bytes, const std::string& origin);

}  // namespace fusewright
