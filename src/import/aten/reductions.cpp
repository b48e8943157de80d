#include "import/ops/reductions.h"

#include <cmath>

#include "import/aten/aten_node.h"
#include "import/ops/scalars.h"

namespace fusewright {
namespace {

ReducedDimensions dimensions_argument(AtenNode& node) {
  node.ignore({"keepdim", "dtype"});  // The result's shape and type say as much.
  return {node.builder.shape(node.tensor("self")), node.integers("dim")};
}

// Of `self`, converted to the result's type as PyTorch does before it reduces.
ValueId reduced_self(AtenNode& node, Op op, DType dtype,
                     const std::function<Expr(Expr)>& term = std::identity()) {
  const ValueId source = node.tensor("self");
  const bool converts = node.builder.dtype(source) != dtype;
  if (dtype == DType::kBool && (op == Op::kAdd || op == Op::kMul)) op = op == Op::kAdd ? Op::kOr : Op::kAnd;
  return reduced(node.builder, dimensions_argument(node), op, dtype, [&](const Index& index) {
    const Expr element = node.builder.at(source, index);
    return term(converts ? cast(element, dtype) : element);
  });
}

ValueId finished(AtenNode& node, ValueId total, const std::function<Expr(Expr)>& finish, size_t result = 0) {
  Builder& builder = node.builder;
  const auto element = [&](const Index& index) { return finish(builder.at(total, index)); };
  return node.as_result(builder.map(builder.shape(total), node.dtype(result), element), result);
}

ValueId mean(AtenNode& node) {
  const Expr count = promote(dimensions_argument(node).count(), node.dtype());
  return finished(node, reduced_self(node, Op::kAdd, node.dtype()),
                  [&](Expr total) { return total / count; });
}

std::vector<ValueId> variance(AtenNode& node) {
  const ReducedDimensions over = dimensions_argument(node);
  const Moments found = moments(node.builder, over, node.tensor("self"));
  const Expr freedom =
      maximum(promote(over.count(), node.dtype()) - real(node.number("correction", 1), node.dtype()), 0);
  std::vector results = {
      finished(node, found.squared_deviations, [&](Expr total) { return total / freedom; })};
  if (node.result_count() > 1) results.push_back(node.as_result(found.mean, 1));
  return results;
}

ValueId vector_norm(AtenNode& node) {
  const double order = node.number("ord", 2);
  const DType dtype = node.dtype();
  if (std::isinf(order))
    return node.as_result(reduced_self(node, order > 0 ? Op::kMax : Op::kMin, dtype, absolute));
  const ValueId total = reduced_self(node, Op::kAdd, dtype, [&](Expr x) {
    return order == 0 ? promote(promote(x, DType::kBool), dtype)
                      : power(order == 2 ? x : absolute(x), real(order, dtype));
  });
  return finished(node, total,
                  [&](Expr sum) { return order == 0 ? sum : power(sum, real(1 / order, dtype)); });
}

ValueId extreme_position(AtenNode& node, Op op, size_t result) {
  return node.as_result(arg_reduced(node.builder, dimensions_argument(node), op, node.tensor("self"))[1],
                        result);
}

ValueId softmax_of(bool logarithm, AtenNode& node) {
  node.ignore({"half_to_float"});
  const ValueId source = node.tensor("self");
  return softmax(node.builder, source, node.dimension("dim", node.builder.rank(source)), node.dtype(),
                 logarithm);
}

ValueId running(AtenNode& node, const Monoid& monoid) {
  Builder& builder = node.builder;
  node.ignore({"dtype"});
  const ValueId source = node.tensor("self");
  const ValueId converted =
      builder.dtype(source) == node.dtype()
          ? source
          : node.map([&](const Index& index) { return cast(builder.at(source, index), node.dtype()); });
  return node.as_result(scanned(builder, converted, node.dimension("dim", builder.rank(source)), monoid));
}

void add_scans(Lowerings& table) {
  define(table, "cumsum",
         [](AtenNode& node) { return running(node, simple_monoid(Op::kAdd, node.dtype())); });
  define(table, "cumprod",
         [](AtenNode& node) { return running(node, simple_monoid(Op::kMul, node.dtype())); });
  define(table, "logcumsumexp",
         [](AtenNode& node) { return running(node, log_sum_exp_monoid(node.dtype())); });
  for (const auto& [name, op] : {std::pair{"cummax", Op::kMax}, {"cummin", Op::kMin}}) {
    table[name] = [op = op](AtenNode& node) {
      const ValueId source = node.tensor("self");
      const std::vector<ValueId> found =
          arg_scanned(node.builder, source, node.dimension("dim", node.builder.rank(source)), op);
      return std::vector{node.as_result(found[0]), found[1]};
    };
  }
}

}  // namespace

void add_reduction_lowerings(Lowerings& table) {
  const std::pair<const char*, Op> plain[] = {
      {"sum", Op::kAdd}, {"prod", Op::kMul}, {"amax max.default", Op::kMax}, {"amin min.default", Op::kMin}};
  for (const auto& [names, op] : plain) {
    define(table, names,
           [op = op](AtenNode& node) { return node.as_result(reduced_self(node, op, node.dtype())); });
  }
  for (const auto& [name, op] : {std::pair{"any", Op::kOr}, {"all", Op::kAnd}}) {
    define(table, name, [op = op](AtenNode& node) {
      // Unlike the others, these take an empty list to mean no dimensions.
      if (node.has("dim") && node.sizes("dim").empty()) throw Unsupported("it reduces no dimension");
      return node.as_result(reduced_self(node, op, DType::kBool));
    });
  }
  for (const auto& [name, op] : {std::pair{std::string("max"), Op::kMax}, {"min", Op::kMin}}) {
    define(table, "arg" + name, [op = op](AtenNode& node) { return extreme_position(node, op, 0); });
    // The values are found apart from their positions, which most models drop.
    table[name + ".dim"] = [op = op](AtenNode& node) {
      return std::vector{node.as_result(reduced_self(node, op, node.dtype())), extreme_position(node, op, 1)};
    };
  }
  add_scans(table);
  define(table, "mean", mean);
  table["var.correction"] = table["var_mean.correction"] = variance;
  define(table, "linalg_vector_norm", vector_norm);
  define(table, "_softmax", std::bind_front(softmax_of, false));
  define(table, "_log_softmax", std::bind_front(softmax_of, true));
}

}  // namespace fusewright
