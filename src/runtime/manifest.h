#pragma once

// An engine's manifest: its format's version, the hardware that it needs, and a checksum of every other file.

#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"

namespace fusewright {

inline constexpr int kEngineVersion = 1;
inline constexpr const char* kEngineFormat = "fusewright-engine";

inline constexpr const char* kManifestFile = "manifest.json";
inline constexpr const char* kProgramFile = "share/fusewright/program.json";
inline constexpr const char* kWeightsFile = "share/fusewright/weights.bin";

// Adds the checksum that covers the rest of the manifest.
std::string sealed_manifest(Json manifest);

// These throw an input error that names `origin` if the engine is damaged or newer.
Json parse_manifest(std::string_view text, std::string_view origin);
void check_engine_file(const Json& manifest, const std::string& name, const std::string& found_checksum,
                       std::string_view origin);

// This CPU's instruction sets that a compiler may use in kernels.
std::vector<std::string> cpu_features();

// Throws an environment error if the engine's kernels cannot run on this CPU, or on that GPU.
void check_engine_hardware(const Json& manifest, int gpu);

}  // namespace fusewright
