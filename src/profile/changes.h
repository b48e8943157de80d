#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "profile/profile.h"

namespace fusewright {

struct FigureChange {
  std::string name;
  double before = 0, after = 0;
};

// One kernel in two runs. A name is empty in the run that lacks the kernel.
struct KernelChange {
  std::string name_before, name_after;
  int64_t launches_before = 0, launches_after = 0;
  std::optional<double> us_before, us_after;  // The mean of its launches.
  std::vector<FigureChange> figures;          // Those that moved noticeably.
  std::vector<std::string> findings_gone, findings_new;
};

// Kernels are paired by their whole names, then by their short ones. If both runs then have equally many
// left, those are taken to have been renamed, and are paired in order. The largest changes in time come
// first.
std::vector<KernelChange> changes_between(const Profile& before, const Profile& after);

Json changes_json(const Profile& before, const Profile& after);
std::string changes_text(const Profile& before, const Profile& after, size_t top);

}  // namespace fusewright
