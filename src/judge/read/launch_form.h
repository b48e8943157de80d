#pragma once

#include <map>
#include <string>
#include <string_view>

namespace fusewright {

// How to launch the kernel of a bare .cu file, from its comments:
//   // fusewright entry: scale
//   // fusewright arguments: inputs[0], outputs[0], outputs[0].numel()
//   // fusewright grid: cdiv(outputs[0].numel(), 256)
//   // fusewright block: 256
//   // fusewright shared: 0
// All but the entry are Python expressions, which only the candidate's own process evaluates.
using LaunchForm = std::map<std::string, std::string>;

LaunchForm read_launch_form(std::string_view source, const std::string& origin);

}  // namespace fusewright
