#pragma once

#include <optional>

#include "jobs/client/packing.h"

namespace fusewright {

// Runs `suite` on a router as several jobs of a few problems each, so that all matching workers share it.
// A last job resumes from their results, and so writes the table as one run would have.
// Nothing if there is too little to share, and `whole` should run as it is.
std::optional<Report> spread_suite(const Command& suite, const PackedJob& whole, ApiClient& client,
                                   Progress& progress);

}  // namespace fusewright
