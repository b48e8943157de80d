#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "profile/analysis.h"

namespace fusewright {

Json findings_json(const std::vector<Finding>& findings);

// Numbered, each with its gain, its evidence and its fix. Empty if there are none.
std::string findings_text(const std::vector<Finding>& findings);

Json kernel_json(const ProfiledKernel& kernel, const KernelAnalysis& analysis);

// The whole profile, and the short form with the `top` kernels that take longest.
Json profile_json(const Profile& profile);
std::string profile_text(const Profile& profile, size_t top);

// What the file lacks, and how to collect it. Also its notes.
std::vector<std::string> profile_warnings(const Profile& profile);

// "4096 x 256", or "(32,32) x 256".
std::string launch_shape_text(const LaunchFacts& launch);

// The first row is the heading. A column with nothing under it is left out.
std::string table_of_used_columns(const std::vector<std::vector<std::string>>& rows);

// A kernel's short name, cut to fit a table.
std::string kernel_label(std::string_view name);

}  // namespace fusewright
