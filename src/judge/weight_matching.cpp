#include "judge/weight_matching.h"

#include <algorithm>
#include <functional>
#include <list>
#include <numeric>

namespace fusewright {
namespace {

using WeightTest = std::function<bool(const Weight& ours, const Weight& theirs)>;

int64_t element_count(const Weight& weight) {
  return std::accumulate(weight.shape.begin(), weight.shape.end(), int64_t{1}, std::multiplies());
}

std::vector<int64_t> without_ones(std::vector<int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

bool same_shape(const Weight& a, const Weight& b) { return without_ones(a.shape) == without_ones(b.shape); }
bool same_name(const Weight& a, const Weight& b) { return a.name == b.name; }
bool same_kind(const Weight& a, const Weight& b) { return a.learned == b.learned; }

bool same_values(const Weight& a, const Weight& b) {
  return a.fingerprint == b.fingerprint && element_count(a) == element_count(b);
}

// "norm.weight" and "norm_weight".
bool same_spelling(const Weight& a, const Weight& b) {
  const auto joint = [](char c) { return c == '.' ? '_' : c; };
  return std::ranges::equal(a.name, b.name, {}, joint, joint);
}

bool same_last_word(const Weight& a, const Weight& b) {
  const auto last_word = [](const std::string& name) { return name.substr(name.find_last_of("._") + 1); };
  return last_word(a.name) == last_word(b.name);
}

}  // namespace

WeightMatching match_weights(const std::vector<Weight>& reference, const std::vector<Weight>& candidate) {
  std::list<Weight> ours(reference.begin(), reference.end()), theirs(candidate.begin(), candidate.end());
  // Each clue pairs what the stronger ones left, in order of definition.
  const auto pair_off = [&](WeightPairs& pairs, const WeightTest& needed,
                            const std::vector<WeightTest>& clues) {
    for (const WeightTest& clue : clues) {
      ours.remove_if([&](const Weight& our) {
        const auto their = std::ranges::find_if(
            theirs, [&](const Weight& other) { return needed(our, other) && clue(our, other); });
        if (their == theirs.end()) return false;
        pairs[our.name] = their->name;
        theirs.erase(their);
        return true;
      });
    }
  };
  const WeightTest distinctive = [](const Weight& our, const Weight&) {
    return !our.uniform || element_count(our) == 1;
  };
  const WeightTest neutral = [&](const Weight& our, const Weight& their) {
    return !distinctive(our, their) && same_shape(our, their);
  };
  WeightMatching matching;
  pair_off(matching.equal, same_values, {same_name, same_spelling});
  pair_off(matching.equal, neutral, {same_name});
  pair_off(matching.equal, same_values, {same_last_word, same_kind, distinctive});
  pair_off(matching.alike, same_shape, {same_name});
  pair_off(matching.alike,
           [&](const Weight& our, const Weight& their) {
             return distinctive(our, their) && same_shape(our, their);
           },
           {same_spelling, same_last_word, same_kind});

  int64_t spare = 0;
  for (const Weight& their : theirs) spare += element_count(their);
  for (const Weight& our : ours) spare -= our.uniform ? 0 : element_count(our);
  for (const Weight& our : ours) {
    // What the candidate has to spare may hold these in some packed form.
    if (our.learned && our.uniform && spare < element_count(our)) matching.dropped.push_back(our.name);
  }
  return matching;
}

}  // namespace fusewright
