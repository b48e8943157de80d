#include "emit/lane_loop.h"

#include "base/text.h"
#include "emit/c_syntax.h"
#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

constexpr int64_t kLongestStrideOfSpan = 4;

}  // namespace

bool LaneLoop::descends(Expr offset) const { return lanes() > 1 && !(offset + lane_).depends_on(lane_); }

std::string LaneLoop::place_in_vector(Expr offset) const {
  return lanes() == 1 ? "0" : descends(offset) ? fmt::format("{} - lane", lanes() - 1) : "lane";
}

std::optional<Expr> LaneLoop::first_lane_offset(Expr offset) const {
  const Expr first = descends(offset) ? offset + lane_ - (lanes() - 1) : offset - lane_;
  const bool is_aligned = !context_.is_gpu || divide_exactly(first, lanes());
  return lanes() > 1 && !first.depends_on(lane_) && is_aligned ? std::optional(first) : std::nullopt;
}

bool LaneLoop::is_vector(Expr access) const {
  return first_lane_offset(access[0]) && !access[1].depends_on(lane_);
}

std::string LaneLoop::vector_read(Expr access, Expr mask) {
  const std::vector<std::string> texts =
      code_.values({first_lane_offset(access[0]).value_or(access[0]), access[1] & mask});
  return fmt::format("load_lanes<{}>(&{}[{}]{})", lanes(), code_.pointer(access->payload), texts[0],
                     texts[1] == "true" ? "" : ", " + texts[1]);
}

// A host compiler seldom vectorises a load under a condition, so these are read whole and masked afterwards.
std::vector<std::pair<Expr, std::string>> LaneLoop::spans_of_masked_reads(const std::vector<Expr>& roots) {
  std::vector<std::pair<Expr, std::string>> elements;
  for (const Expr access : lanes() > 1 ? find_all(Op::kRead, roots) : std::vector<Expr>()) {
    const Expr first = substitute(access[0], lane_, 0);
    const int64_t stride = (substitute(access[0], lane_, 1) - first).as_integer().value_or(0);
    if (code_.knows(access) || stride < 1 || stride > kLongestStrideOfSpan ||
        access[0] != first + lane_ * stride || access[0]->has_variable || access[1]->reads_memory)
      continue;
    const std::string name = code_.fresh(code_.stem(access->payload) + "span");
    const std::vector<std::string> texts = code_.values({first, context_.slots[access->payload].count});
    code_.line("const Span<{}, {}> {}({}, {}, {});", storage_type(access->stored), (lanes() - 1) * stride + 1,
               name, code_.pointer(access->payload), texts[0], texts[1]);
    elements.emplace_back(access, fmt::format("{}.elements[lane * {}LL]", name, stride));
  }
  return elements;
}

void LaneLoop::write(const std::vector<Expr>& operands, const std::vector<Store>& stores,
                     const std::function<void(const std::vector<std::string>&)>& use) {
  std::vector<Expr> roots = operands;
  for (const Store& store : stores)
    roots.insert(roots.end(), {store.value, first_lane_offset(store.offset).value_or(store.offset)});
  if (roots.empty()) return;

  for (const Expr access : find_all(Op::kRead, roots)) {
    if (!is_vector(access) || code_.knows(access)) continue;
    const std::string name = code_.fresh(code_.stem(access->payload) + "lanes");
    code_.line("const auto {} = {};", name, vector_read(access, boolean(true)));
    code_.bind(access, from_storage(access->stored, fmt::format("{}[{}]", name, place_in_vector(access[0]))));
  }
  const std::vector<std::pair<Expr, std::string>> masked =
      context_.is_gpu ? std::vector<std::pair<Expr, std::string>>() : spans_of_masked_reads(roots);
  // A GPU gathers its lanes to store them at once; a CPU's vectoriser does that itself.
  std::vector<std::string> gathered(stores.size());
  if (lanes() > 1) {
    code_.hoist(roots, {lane_});
    for (size_t each = 0; each < stores.size(); ++each) {
      if (!context_.is_gpu || !first_lane_offset(stores[each].offset)) continue;
      gathered[each] = code_.fresh(code_.stem(stores[each].slot) + "lanes");
      code_.line("Lanes<{}, {}> {};", storage_type(context_.slots[stores[each].slot].dtype), lanes(),
                 gathered[each]);
    }
    code_.line("{}", context_.is_gpu ? "#pragma unroll" : "#pragma omp simd");
    code_.open(fmt::format("for (int lane = 0; lane < {}; ++lane)", lanes()));
    code_.bind(lane_, "lane");
  }
  for (const auto& [access, element] : masked) {
    const std::string name = code_.fresh(code_.stem(access->payload) + "lane");
    code_.line("const {} {} = {};", c_type(access), name, from_storage(access->stored, element));
    code_.bind(access, fmt::format("blend<{}>({}, {}, 0)", c_type(access), code_.value(access[1]), name));
  }
  // Conditions on neighbouring subscripts would otherwise be threaded into branches.
  for (const Expr choice : masked.empty() ? std::vector<Expr>() : find_all(Op::kSelect, roots)) {
    if (choice->dtype != DType::kF32 || choice[0]->reads_memory || code_.knows(choice)) continue;
    const std::string name = code_.fresh("t");
    code_.line("const float {} = blend<float>({});", name, join(code_.values(choice->operands), ", "));
    code_.bind(choice, name);
  }
  const std::vector<std::string> texts = code_.values(roots);
  if (use) use({texts.begin(), texts.begin() + std::ssize(operands)});
  for (size_t each = 0; each < stores.size(); ++each) {
    const std::string& offset = texts[operands.size() + 2 * each + 1];
    const std::string& pointer = code_.pointer(stores[each].slot);
    const std::string lane = place_in_vector(stores[each].offset);
    const std::string place = !gathered[each].empty() ? fmt::format("{}[{}]", gathered[each], lane)
                              : first_lane_offset(stores[each].offset)
                                  ? fmt::format("(&{}[{}])[{}]", pointer, offset, lane)
                                  : fmt::format("{}[{}]", pointer, offset);
    code_.line("{} = {};", place,
               to_storage(context_.slots[stores[each].slot].dtype, texts[operands.size() + 2 * each]));
  }
  if (lanes() > 1) code_.close();
  for (size_t each = 0; each < stores.size(); ++each) {
    if (gathered[each].empty()) continue;
    code_.line("store_lanes(&{}[{}], {});", code_.pointer(stores[each].slot),
               code_.value(*first_lane_offset(stores[each].offset)), gathered[each]);
  }
}

}  // namespace fusewright
