#pragma once

#include "registry/command.h"

namespace fusewright {

namespace pt2 {
struct Program;
}
struct Peaks;
struct Target;

Command roofline_command();

// The part of that command that counts a model, group by group.
Report roofline_of_program(const pt2::Program& program, const Target& target, const Peaks& peaks,
                           std::optional<double> time_us, const std::optional<Path>& plot);

}  // namespace fusewright
