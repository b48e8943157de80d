#pragma once

#include <string>
#include <vector>

#include "profile/roofline.h"

namespace fusewright {

struct PlotPoint {
  std::string label;
  Roofline roofline;
};

// A log-log chart with a roof for each dtype in use. A timed point is filled; one without a time is hollow
// and sits on its roof.
std::string roofline_svg(const Peaks& peaks, const std::vector<PlotPoint>& points);

}  // namespace fusewright
