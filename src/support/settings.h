#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "base/json_fwd.h"

namespace fusewright {

// Nothing if the variable is unset or empty.
std::optional<std::string> environment_variable(const std::string& name);

// Fusewright's folders under the XDG base folders. They are not created here.
Path config_folder();
Path cache_folder();
Path data_folder();

// setting("gpu-id") is $FUSEWRIGHT_GPU_ID, or else `gpu-id` (or `gpu_id`) in config.toml.
std::optional<std::string> setting(std::string_view name);

// A TOML file as a JSON object. Throws an input error that names the line.
Json read_toml(const Path& path);

// The running program.
Path own_executable();

// Looks a program up as a shell would.
std::optional<Path> find_program(const std::string& name);

}  // namespace fusewright
