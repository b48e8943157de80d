#include <cmath>

#include "import/onnx/operator.h"
#include "import/ops/movement.h"
#include "import/ops/reductions.h"

namespace fusewright::onnx {
namespace {

// As [batch, head, position, feature], from that or from [batch, position, head * feature].
ValueId by_heads(Operator& op, size_t input, const char* count_name) {
  const Shape shape = op.shape(input);
  const int64_t heads = op.integer(count_name, 0);
  if (shape.size() == 4) return op.input(input);
  require(shape.size() == 3 && heads > 0, "it needs four dimensions, or three and a number of heads");
  op.require_equal(shape[2] / heads * heads, shape[2]);
  return permuted(op.builder,
                  reshaped(op.builder, op.input(input), {shape[0], shape[1], heads, shape[2] / heads}),
                  {0, 2, 1, 3});
}

// Back to the first input's layout.
ValueId like_query(Operator& op, ValueId value) {
  const Shape shape = op.builder.shape(value);
  if (op.rank() == 4) return value;
  return reshaped(op.builder, permuted(op.builder, value, {0, 2, 1, 3}),
                  {shape[0], shape[2], shape[1] * shape[3]});
}

ValueId after_past(Operator& op, size_t past, ValueId value) {
  if (!op.has(past)) return value;
  const Shape shape = op.builder.shape(value);
  op.require_shape(past, replaced(shape, 2, op.shape(past).at(2)));
  return joined(op.builder, {op.input(past), value}, 2, replaced(shape, 2, shape[2] + op.shape(past)[2]),
                op.builder.dtype(value));
}

// What is added to each score: the mask, and minus infinity wherever a key may not be seen.
ValueId attention_bias(Operator& op, const Shape& scores) {
  const DType dtype = compute_type(op.dtype());
  const int64_t left = op.integer("left_window_size", -1);
  const int64_t right = op.integer("right_window_size", -1);
  const bool is_causal = op.flag("is_causal");
  if (op.has(3)) op.require_broadcasts(3, replaced(scores, 3, op.shape(3).at(op.rank(3) - 1)));
  if (op.has(6)) op.require_shape(6, {scores[0]});
  return op.builder.map(scores, dtype, [&](const Index& index) {
    const auto wide = [](Expr size) { return cast(size, DType::kI64); };
    const Expr length = op.has(6) ? op.at(6, {index[0]}) : wide(scores[3]);
    const Expr earlier = op.has(4) ? wide(op.shape(4)[2]) : op.has(6) ? length - wide(scores[2]) : wide(0);
    const Expr behind = wide(index[2] - index[3]) + earlier;
    Expr is_seen = less(wide(index[3]), length);
    if (is_causal) is_seen = is_seen & less_equal(0, behind);
    if (left >= 0) is_seen = is_seen & less_equal(behind, left);
    if (right >= 0) is_seen = is_seen & less_equal(-right, behind);
    Expr bias = real(0, dtype);
    if (op.has(3)) {
      is_seen = is_seen & less(index[3], op.shape(3).back());
      if (op.dtype(3) == DType::kBool) {
        is_seen = is_seen & op.at(3, index);
      } else {
        bias = promote(op.at(3, index), dtype);
      }
    }
    return select(is_seen, bias, real(-INFINITY, dtype));
  });
}

Results attention(Operator& op) {
  Builder& builder = op.builder;
  const auto at = std::bind_front(&Builder::at, &builder);
  const ValueId query = by_heads(op, 0, "q_num_heads");
  const ValueId key = after_past(op, 4, by_heads(op, 1, "kv_num_heads"));
  const ValueId value = after_past(op, 5, by_heads(op, 2, "kv_num_heads"));
  const Shape q = builder.shape(query);
  const Shape k = builder.shape(key);
  const Shape v = builder.shape(value);
  require(known_size(k[1]) > 0 && q[1] % k[1] == 0, "its key heads do not divide its query heads");
  for (const auto& [a, b] : {std::pair{q[0], k[0]}, {q[3], k[3]}, {k[0], v[0]}, {k[1], v[1]}, {k[2], v[2]}})
    op.require_equal(a, b);
  const auto shared_head = [&](const Index& index) { return index[1] / (q[1] / k[1]); };
  const DType dtype = compute_type(op.dtype());
  const Shape shape = {q[0], q[1], q[2], k[2]};
  const Expr scale = op.attribute("scale") != nullptr ? real(op.number("scale", 1), dtype)
                                                      : math("rsqrt", promote(q[3], dtype));
  const Expr cap = real(op.number("softcap", 0), dtype);
  op.attribute("softmax_precision");  // It is never less than float32.

  const ValueId products = builder.contract(shape, q[3], op.dtype(), [&](const Index& index, Expr step) {
    return at(query, replaced(index, 3, step)) * at(key, Index{index[0], shared_head(index), index[3], step});
  });
  Results stages = {
      builder.map(shape, dtype, [&](const Index& index) { return at(products, index) * scale; })};
  stages.push_back(cap.as_double() <= 0 ? stages[0] : builder.map(shape, dtype, [&](const Index& index) {
    return math("tanh", at(stages[0], index) / cap) * cap;
  }));
  const bool is_masked = op.has(3) || op.has(6) || op.integer("left_window_size", -1) >= 0;
  const ValueId bias = attention_bias(op, shape);
  stages.push_back(
      builder.map(shape, dtype, [&](const Index& index) { return at(stages[1], index) + at(bias, index); }));
  stages.push_back(softmax(builder, stages[2], 3, dtype, false));
  if (is_masked) stages[3] = zero_where_nothing_is_seen(builder, stages[3], stages[2]);
  const ValueId weights = converted(builder, stages[3], op.dtype());
  const ValueId mixed =
      builder.contract(replaced(q, 3, v[3]), k[2], op.dtype(), [&](const Index& index, Expr step) {
        return at(weights, replaced(index, 3, step)) *
               promote(at(value, Index{index[0], shared_head(index), step, index[3]}), dtype);
      });
  return {like_query(op, converted(builder, mixed, op.dtype())), key, value,
          converted(builder, stages.at(op.integer("qk_matmul_output_mode", 0)), op.dtype())};
}

ValueId rotary_embedding(Operator& op) {
  const ValueId source = by_heads(op, 0, "num_heads");
  const Shape shape = op.builder.shape(source);
  const int64_t given = op.integer("rotary_embedding_dim", 0);
  const int64_t half = (given > 0 ? given : known_size(shape[3])) / 2;
  const bool is_interleaved = op.flag("interleaved");
  require(half > 0 && 2 * half <= known_size(shape[3]), "it rotates more features than a head has");
  for (const size_t cache : {1, 2})
    op.require_broadcasts(cache,
                          op.has(3) ? Shape{op.shape(1).at(0), half} : Shape{shape[0], shape[2], half});
  op.require_broadcasts(3, {shape[0], shape[2]});
  if (op.has(3)) op.check_subscripts(3, [&](const Index&) { return op.shape(1)[0]; });
  return like_query(op, op.builder.map(shape, op.dtype(), [&](const Index& index) {
    const Expr pair = is_interleaved ? index[3] / 2 % half : index[3] % half;
    const Expr side = is_interleaved ? index[3] % 2 : index[3] / half % 2;
    const Expr partner = is_interleaved ? 2 * pair + 1 - side : pair + (1 - side) * half;
    const Index angle = op.has(3)
                            ? Index{subscript_from(op.at(3, {index[0], index[2]}), op.shape(1)[0]), pair}
                            : Index{index[0], index[2], pair};
    const Expr own = op.builder.at(source, index);
    const Expr turn = op.builder.at(source, replaced(index, 3, partner)) * op.at(2, angle);
    return select(less(index[3], 2 * half), own * op.at(1, angle) + select(equal(side, 0), -turn, turn), own);
  }));
}

}  // namespace

void add_attention(Lowerings& table) {
  table["Attention"] = attention;
  define(table, "RotaryEmbedding", rotary_embedding);
}

}  // namespace fusewright::onnx
