#include "import/ops/random.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace fusewright {
namespace {

enum DrawState { kSeed, kFirstCounter, kDrawingThreads, kDrawStateSize = 4 };

Expr low_word(Expr wide) { return cast(wide, DType::kU32); }
Expr high_word(Expr wide) { return low_word(binary(Op::kShiftRight, wide, 32)); }

std::string draw_arguments(size_t counts) {
  std::string sizes;
  for (size_t each = 0; each < counts; ++each)
    sizes += fmt::format(R"({}{{"size":{}}})", each > 0 ? "," : "", each);
  return fmt::format(R"({{"counts":[{}],"device":{{"torch":"device"}}}})", sizes);
}

// cuRAND makes a float of a word, in (0, 1], in a way that keeps their order.
int64_t words_below(double probability) {
  int64_t low = 0;
  int64_t high = int64_t{1} << 32;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    const float uniform = static_cast<float>(middle) * 0x1p-32F + 0x1p-33F;
    uniform < probability ? low = middle + 1 : high = middle;
  }
  return low;
}

}  // namespace

std::array<Expr, 4> philox(std::array<Expr, 4> counter, std::array<Expr, 2> key) {
  const auto mixed = [](Expr product, Expr word, Expr with) {
    return binary(Op::kXor, binary(Op::kXor, high_word(product), word), with);
  };
  for (int round = 0; round < 10; ++round) {
    const Expr first = cast(counter[0], DType::kI64) * integer(0xD2511F53, DType::kI64);
    const Expr second = cast(counter[2], DType::kI64) * integer(0xCD9E8D57, DType::kI64);
    counter = {mixed(second, counter[1], key[0]), low_word(second), mixed(first, counter[3], key[1]),
               low_word(first)};
    key = {key[0] + integer(0x9E3779B9, DType::kU32), key[1] + integer(0xBB67AE85, DType::kU32)};
  }
  return counter;
}

DropoutDraws::DropoutDraws(Builder& builder, Expr count, int64_t lanes)
    : builder_(builder),
      count_(count),
      lanes_(lanes),
      state_(builder.call({.target = std::string(kReserveDraws),
                           .arguments = draw_arguments(1),
                           .sizes = {count},
                           .result_positions = {0},
                           .has_effects = true},
                          {{.dtype = DType::kI64, .shape = {kDrawStateSize}}})[0]) {}

// The kernel's threads stride over the tensor, and each has a stream of its own.
Expr DropoutDraws::is_below(Expr position, double probability) const {
  const auto state = [&](DrawState part) { return builder_.at(state_, {part}); };
  const DType counting = count_->range.high <= UINT32_MAX ? DType::kU32 : DType::kI64;
  const Expr threads = maximum(cast(state(kDrawingThreads), counting), 1);
  const Expr group = cast(position / lanes_, counting);
  const Expr turn = cast(group / threads, DType::kI64);
  const Expr thread = group - cast(turn, counting) * threads;
  const Expr draw =
      lanes_ == 1 ? turn / 4 : turn * ((lanes_ + 3) / 4) + cast(position % lanes_ / 4, DType::kI64);
  const Expr place = lanes_ == 1 ? turn % 4 : position % std::min<int64_t>(lanes_, 4);
  const Expr counter = state(kFirstCounter) + draw;
  const auto words =
      philox({low_word(counter), high_word(counter), low_word(thread), integer(0, DType::kU32)},
             {low_word(state(kSeed)), high_word(state(kSeed))});
  Expr word = words[3];
  for (int each = 2; each >= 0; --each) word = select(equal(place, each), words[each], word);
  return less(cast(word, DType::kI64), integer(words_below(probability), DType::kI64));
}

void gather_draws(Graph& graph) {
  std::vector<Node> nodes;
  std::vector<Node> waiting;  // Those since the last that has effects.
  const auto flush = [&] {
    std::ranges::move(waiting, std::back_inserter(nodes));
    waiting.clear();
  };
  for (Node& node : graph.nodes) {
    if (node.call.target != kReserveDraws) {
      if (waiting.emplace_back(std::move(node)).call.has_effects) flush();
    } else if (nodes.empty() || nodes.back().call.target != kReserveDraws) {
      nodes.push_back(std::move(node));
    } else {
      Call& call = nodes.back().call;
      nodes.back().results.push_back(node.results[0]);
      call.result_positions.push_back(static_cast<int>(call.sizes.size()));
      call.sizes.push_back(node.call.sizes[0]);
      call.arguments = draw_arguments(call.sizes.size());
    }
  }
  flush();
  graph.nodes = std::move(nodes);
}

}  // namespace fusewright
