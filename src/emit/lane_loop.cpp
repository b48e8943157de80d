#include "emit/lane_loop.h"

#include "emit/c_syntax.h"
#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"

namespace fusewright {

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
