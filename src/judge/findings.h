#pragma once

// What the examiner is asked to measure of one answer, and what follows from its reply. The findings are
//   {"structure": what is wrong with it}, or
//   {"overwritten": [input, ...], "seen_before", "objection": that of the problem's own rule or null,
//    "allclose", "basis", "outputs": [a Comparison with "path", and where it failed "index", "off", ...]}.

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "judge/failure.h"

namespace fusewright {

// Added to the slack of the one comparison.
struct Slack {
  double epsilons = 0;  // Of a 32- or 64-bit output's own type.
  double share = 0;
};

struct Scrutiny {
  Slack slack;
  bool float64 = false;  // Else only if the answer and eager disagree.
  double known_eager_error = 0;
  bool allclose = false;
  bool appeal = false;   // Excuse ties and discontinuities.
  bool pooling = false;  // Compare together with the answers before it.
};

void to_json(Json& json, const Scrutiny& scrutiny);

// The conditions under which an answer was given.
struct Circumstances {
  std::string family = "given";
  bool other_weights = false;
  bool timed = false;
  bool own_rule = false;       // The case has a tolerance, or the problem a checker.
  bool rule_is_blind = false;  // That rule accepts a trivial answer.
  bool defense = true;
  int threads_left = 0;
};

// Room for adding in another order than PyTorch's, which a sum of n terms needs about sqrt(n) epsilons of.
// Families that are there to find overflow and cancellation get much more.
double reordering_epsilons(const std::string& family, double longest_sum);

// The largest of a field over the outputs.
double largest_in(const Json& findings, const char* field);

// Whether eager itself is so far from float64 that these inputs can show nothing.
bool is_unstable(const Json& findings);

std::optional<Failure> ruling_on(const Json& findings, const Circumstances& circumstances);

}  // namespace fusewright
