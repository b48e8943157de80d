#include "pipeline/size_cases.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/rewrite.h"

namespace fusewright {
namespace {

using Sizes = std::vector<int64_t>;

constexpr size_t kMostNarrowCases = 3;
constexpr double kRangeWorthSplitting = 64;

std::set<int64_t> symbols_in_matmul_rows(const pt2::Program& program) {
  std::set<int64_t> symbols;
  for (const pt2::Operation& operation : program.operations) {
    if (operation.target != "aten.mm.default" && operation.target != "aten.addmm.default") continue;
    const Expr rows = program.tensors.at(operation.results.at(0).text).shape.at(0);
    for (const Expr found : rows ? find_all(Op::kSymbol, {&rows, 1}) : Shape())
      symbols.insert(found->payload);
  }
  return symbols;
}

int64_t midway(int64_t low, int64_t high) {
  return std::llround(std::sqrt(static_cast<double>(low) * static_cast<double>(high)));
}

bool are_within(const Sizes& sizes, const Sizes& limits) {
  return std::ranges::equal(sizes, limits, std::less_equal());
}

std::vector<Sizes> narrow_limits(const pt2::Program& program, const Sizes& lows, const Sizes& highs) {
  const std::set<int64_t> row_symbols = symbols_in_matmul_rows(program);
  std::vector<Sizes> all = {highs};
  for (const int64_t symbol : row_symbols) all[0][symbol] = 1;
  for (const int64_t symbol : row_symbols)
    all.emplace_back(Sizes(all[0]))[symbol] = std::min(highs[symbol], kMostSkinnyRows);
  std::erase_if(all, [&](const Sizes& limits) { return limits == highs || !are_within(lows, limits); });
  all.resize(std::min(all.size(), kMostNarrowCases));

  double range = 1;
  for (size_t each = 0; each < lows.size(); ++each)
    range *= static_cast<double>(highs[each]) / static_cast<double>(lows[each]);
  if (all.empty() && range >= kRangeWorthSplitting)
    std::ranges::transform(lows, highs, std::back_inserter(all.emplace_back()), midway);
  return all;
}

}  // namespace

std::vector<SizeCase> size_cases(const pt2::Program& program, const Sizes& example) {
  Sizes lows;
  Sizes highs;
  for (const SizeSymbol& symbol : program.symbols) {
    lows.push_back(symbol.range.low);
    highs.push_back(symbol.range.high);
  }
  // A program from elsewhere cannot be checked at other sizes than its example's.
  std::vector<Sizes> all = program.description ? narrow_limits(program, lows, highs) : std::vector<Sizes>();
  all.push_back(highs);

  std::vector<SizeCase> cases;
  Sizes served = lows;
  for (const Sizes& limits : all) {
    // A case is tuned as near to the example as it can be, unless an earlier one serves those sizes.
    Sizes point = example;
    std::ranges::transform(point, limits, point.begin(), std::ranges::min);
    if (std::ranges::any_of(cases,
                            [&](const SizeCase& earlier) { return are_within(point, earlier.limits); })) {
      for (size_t each = 0; each < point.size(); ++each) {
        if (served[each] < limits[each]) point[each] = midway(served[each] + 1, limits[each]);
      }
    }
    std::ranges::transform(served, limits, served.begin(), std::ranges::max);
    cases.push_back({limits, point});
  }
  return cases;
}

}  // namespace fusewright
