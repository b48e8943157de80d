#pragma once

#include <functional>
#include <string_view>

#include "ir/graph.h"

namespace fusewright {

// It ends the name of each value that has been reordered.
inline constexpr std::string_view kChannelsLastSuffix = ".channels_last";

// Stores the images that lie between two convolutions on tensor cores with their channels last, so that one
// writes them from its registers, and the other copies them sixteen bytes at a time. Inputs and outputs keep
// their order, and so does an image that any of its readers or neighbours would read badly in the other.
void put_channels_last(Graph& graph, const std::function<bool(const Node&)>& is_tiled);

}  // namespace fusewright
