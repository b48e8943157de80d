// Matrix products.

#include <algorithm>

#include "base/text.h"
#include "import/onnx/operator.h"
#include "import/ops/movement.h"

namespace fusewright::onnx {
namespace {

ValueId gemm(Operator& op) {
  require(op.rank(1) == 2, "its second operand is not a matrix");
  const auto operand = [&](size_t input, const char* transposes) {
    Integers order = dimensions_between(0, op.rank(input));
    if (!op.flag(transposes) || order.size() < 2) return op.input(input);
    std::swap(order.back(), order.end()[-2]);
    return permuted(op.builder, op.input(input), order);
  };
  const ValueId left = operand(0, "transA");
  const ValueId product = matrix_product(op, left, operand(1, "transB"));
  const Shape shape = op.builder.shape(product);
  const double alpha = op.number("alpha", 1);
  const double beta = op.number("beta", 1);
  const DType wide = is_float(op.dtype()) || (alpha == 1 && beta == 1) ? op.dtype() : DType::kF64;
  op.require_broadcasts(2, shape);
  return op.builder.map(shape, op.dtype(), [&](const Index& index) {
    const Expr scaled = promote(op.builder.at(product, index), wide) * real(alpha, wide);
    return op.has(2) && beta != 0 ? scaled + promote(op.at(2, index), wide) * real(beta, wide) : scaled;
  });
}

// A letter for each dimension. Those under an ellipsis are small numbers, counted from its end.
std::string subscripts_of(const std::string& term, size_t rank) {
  const size_t dots = term.find("...");
  if (dots == std::string::npos) return term;
  require(rank + 3 >= term.size(), "its equation does not fit its operands");
  std::string hidden;
  for (size_t left = rank + 3 - term.size(); left > 0; --left) hidden += static_cast<char>(left);
  return std::string(term).replace(dots, 3, hidden);
}

ValueId einsum(Operator& op) {
  const std::string equation = replace_all(op.text("equation", ""), " ", "");
  const size_t arrow = equation.find("->");
  std::vector<std::string> terms = split(equation.substr(0, arrow), ',');
  require(terms.size() == op.input_count(), "its equation does not fit its operands");
  std::map<char, Expr> extents;
  for (size_t input = 0; input < terms.size(); ++input) {
    terms[input] = subscripts_of(terms[input], op.rank(input));
    require(std::ssize(terms[input]) == op.rank(input), "its equation does not fit its operands");
    for (size_t each = 0; each < terms[input].size(); ++each) {
      Expr& extent = extents.try_emplace(terms[input][each], 1).first->second;
      extent = op.broadcast({extent}, {op.shape(input)[each]})[0];
    }
  }
  const std::string all = join(terms, "");
  std::string result = arrow != std::string::npos ? equation.substr(arrow + 2) : "...";
  size_t hidden = 0;
  for (const auto& [letter, extent] : extents) {
    hidden += letter < ' ';
    if (arrow == std::string::npos && letter >= ' ' && std::ranges::count(all, letter) == 1) result += letter;
  }
  result = subscripts_of(result, result.size() - 3 + hidden);
  std::string letters = result;
  Shape shape;
  Shape summed;
  for (const char letter : result) shape.push_back(extents.at(letter));
  for (const auto& [letter, extent] : extents) {
    if (result.find(letter) != std::string::npos) continue;
    letters += letter;
    summed.push_back(extent);
  }
  const ValueId sums =
      op.builder.contract(shape, element_count(summed), op.dtype(), [&](const Index& index, Expr step) {
        const Index places = concatenated(index, unflatten(step, summed));
        Expr product = integer(1, op.dtype());
        for (size_t input = 0; input < terms.size(); ++input) {
          Index own;
          for (const char letter : terms[input]) own.push_back(places[letters.find(letter)]);
          product = product * op.at(input, own);
        }
        return product;
      });
  return converted(op.builder, sums, op.dtype());
}

ValueId grouped_matmul(Operator& op) {
  require(op.rank(0) == 2 && op.rank(1) == 3 && op.rank(2) == 2,
          "an operand has the wrong number of dimensions");
  const ValueId weights = op.flag("transB") ? permuted(op.builder, op.input(1), {0, 2, 1}) : op.input(1);
  const Shape stack = op.builder.shape(weights);
  op.require_shape(0, {op.shape(2)[0], stack[1]});
  if (op.has(3)) op.require_shape(3, {stack[0], stack[2]});
  op.check_subscripts(2, [&](const Index&) { return stack[0]; });
  const auto group = [&](const Index& index) {
    return subscript_from(op.at(2, {index[0], index[1]}), stack[0]);
  };
  const Shape shape = concatenated(op.shape(2), {stack[2]});
  const ValueId sums = op.builder.contract(shape, stack[1], op.dtype(), [&](const Index& index, Expr step) {
    return op.at(0, {index[0], step}) * op.builder.at(weights, {group(index), step, index[2]});
  });
  return op.builder.map(shape, op.dtype(), [&](const Index& index) {
    return op.has(3) ? op.builder.at(sums, index) + op.at(3, {group(index), index[2]})
                     : op.builder.at(sums, index);
  });
}

}  // namespace

ValueId matrix_product(Operator& op, ValueId left, ValueId right) {
  Builder& builder = op.builder;
  const Shape a = builder.shape(left);
  const Shape b = builder.shape(right);
  require(!a.empty() && !b.empty(), "an operand has no dimensions");
  const Shape rows = a.size() > 1 ? Shape{a.end()[-2]} : Shape();
  const Shape columns = b.size() > 1 ? Shape{b.back()} : Shape();
  op.require_equal(a.back(), b[b.size() - 1 - columns.size()]);
  const Shape batch =
      op.broadcast(part_of(a, 0, a.size() - 1 - rows.size()), part_of(b, 0, b.size() - 1 - columns.size()));
  const size_t row_end = batch.size() + rows.size();
  return builder.contract(concatenated(concatenated(batch, rows), columns), a.back(), builder.dtype(left),
                          [&](const Index& index, Expr step) {
                            const Index in_right = concatenated(part_of(index, 0, batch.size()), {step});
                            return builder.at(left, concatenated(part_of(index, 0, row_end), {step})) *
                                   builder.at(right, concatenated(in_right, part_of(index, row_end)));
                          });
}

void add_linear(Lowerings& table) {
  define(table, "MatMul", [](Operator& op) {
    return converted(op.builder, matrix_product(op, op.input(0), op.input(1)), op.dtype());
  });
  define(table, "Gemm", gemm);
  define(table, "Einsum", einsum);
  define(table, "GroupedMatMul", grouped_matmul);
}

}  // namespace fusewright::onnx
