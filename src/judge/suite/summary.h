#pragma once

#include <string>

#include "base/json_fwd.h"

namespace fusewright {

// One problem's line in a suite, from its evaluation: {"id", "class", "verdict", "passed", "message",
// "trivial_answers", "kernel_us", "eager_us", "compile_us", "speedup": {"eager", "compile", "faster"}, ...}.
Json suite_entry(const std::string& id, const Json& evaluation);

// {"classes": [...], "all": {...}, "set_apart": [id, ...]} over such lines. A problem that failed counts in
// every share, and as 1 in the geometric means.
Json summarise_suite(const Json& entries);

// The share of `entries` that are right and, beyond a tie, more than `p` times as fast as `baseline`.
double fast_p(const Json& entries, const char* baseline, double p);

// Those that can tell a right answer from a trivial one.
Json discriminating(const Json& entries);

std::string suite_table(const Json& report);
std::string suite_plot_svg(const Json& report);

}  // namespace fusewright
