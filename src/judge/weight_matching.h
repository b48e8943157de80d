#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace fusewright {

// A parameter, buffer or tensor attribute of a model as it was constructed.
struct Weight {
  std::string name;
  std::vector<int64_t> shape;
  std::string fingerprint;
  bool learned = false;  // A float parameter or running statistic, which may take other values.
  bool uniform = false;  // All of one value, as a scale of ones or a bias of zeros.
};

// From the reference's name for a weight to the candidate's.
using WeightPairs = std::map<std::string, std::string>;

struct WeightMatching {
  WeightPairs equal;  // Replaying the seed gave both the same values, or both start out neutral.
  WeightPairs alike;  // Only the name or shape agrees: to be copied if the seed was not enough.
  // Neutral weights that the candidate has no place for. Varying them shows whether they matter.
  std::vector<std::string> dropped;
};

WeightMatching match_weights(const std::vector<Weight>& reference, const std::vector<Weight>& candidate);

}  // namespace fusewright
