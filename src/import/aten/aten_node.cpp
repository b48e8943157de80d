#include "import/aten/aten_node.h"

#include <algorithm>

#include "base/text.h"
#include "import/ops/movement.h"

namespace fusewright {
namespace {

using ArgumentKind = pt2::Argument::Kind;

int category_of(DType dtype) { return dtype == DType::kBool ? 0 : is_float(dtype) ? 2 : 1; }

DType promoted(DType a, DType b) {
  if (category_of(a) != category_of(b)) return category_of(a) > category_of(b) ? a : b;
  if (size_of(a) != size_of(b)) return size_of(a) > size_of(b) ? a : b;
  return a == b ? a : is_float(a) ? DType::kF32 : size_of(a) == 1 ? DType::kI16 : DType::kI64;
}

}  // namespace

AtenNode::AtenNode(const pt2::Program& program, const pt2::Operation& operation, const Names& names,
                   Builder& builder, const pt2::ImportOptions& import_options)
    : builder(builder),
      options(import_options),
      may_call_library(import_options.may_call_library),
      program_(program),
      operation_(operation),
      names_(names) {
  // Every value is dense and on the one device, and each result's type is stated.
  ignore({"device", "layout", "pin_memory", "memory_format", "non_blocking"});
}

const pt2::Argument* AtenNode::find(const std::string& name) {
  read_.insert(name);
  for (const auto& [key, argument] : operation_.arguments) {
    if (key == name && argument.kind != ArgumentKind::kNone) return &argument;
  }
  return nullptr;
}

const pt2::Argument& AtenNode::get(const std::string& name, ArgumentKind kind) {
  const pt2::Argument* argument = find(name);
  if (argument == nullptr || argument->kind != kind)
    throw Unsupported(fmt::format("its '{}' is of an unexpected kind", name));
  return *argument;
}

bool AtenNode::has(const std::string& name) { return find(name) != nullptr; }

bool AtenNode::is_tensor(const std::string& name) {
  return has(name) && find(name)->kind == ArgumentKind::kTensor;
}

bool AtenNode::is_loaded_scalar(const std::string& name) {
  return has(name) && find(name)->kind == ArgumentKind::kLoadedScalar;
}

void AtenNode::ignore(std::initializer_list<const char*> names) { read_.insert(names.begin(), names.end()); }

std::optional<std::string> AtenNode::unread_argument() const {
  for (const auto& [name, argument] : operation_.arguments) {
    if (!read_.contains(name) && argument.kind != ArgumentKind::kNone) return name;
  }
  return std::nullopt;
}

ValueId AtenNode::value_named(const std::string& name) const {
  if (!names_.contains(name)) throw Unsupported("it takes a value that depends on the data");
  return names_.at(name);
}

ValueId AtenNode::tensor(const std::string& name) {
  return value_named(get(name, ArgumentKind::kTensor).text);
}

std::vector<std::optional<ValueId>> AtenNode::tensors(const std::string& name) {
  std::vector<std::optional<ValueId>> values;
  for (const pt2::Argument& item : get(name, ArgumentKind::kList).items) {
    values.push_back(item.kind == ArgumentKind::kNone ? std::nullopt : std::optional(value_named(item.text)));
  }
  return values;
}

const pt2::TensorType& AtenNode::type_of(const std::string& name) {
  return program_.tensors.at(get(name, ArgumentKind::kTensor).text);
}

Expr AtenNode::size(const std::string& name, Expr otherwise) {
  return !has(name) && otherwise ? otherwise : get(name, ArgumentKind::kSize).size;
}

std::vector<Expr> AtenNode::sizes(const std::string& name) {
  if (has(name) && find(name)->kind == ArgumentKind::kSize) return {size(name)};
  std::vector<Expr> sizes;
  for (const pt2::Argument& item : get(name, ArgumentKind::kList).items) {
    if (item.kind != ArgumentKind::kSize)
      throw Unsupported(fmt::format("its '{}' depends on the data", name));
    sizes.push_back(item.size);
  }
  return sizes;
}

int64_t AtenNode::integer(const std::string& name, int64_t otherwise) {
  return known_size(size(name, otherwise));
}

std::vector<int64_t> AtenNode::integers(const std::string& name, std::vector<int64_t> otherwise) {
  if (!has(name) || sizes(name).empty()) return otherwise;
  std::vector<int64_t> integers;
  std::ranges::transform(sizes(name), std::back_inserter(integers), known_size);
  return integers;
}

int AtenNode::dimension(const std::string& name, int rank, int64_t otherwise) {
  return normalised_dimension(integer(name, otherwise), rank);
}

double AtenNode::number(const std::string& name, double otherwise) {
  const pt2::Argument* argument = find(name);
  if (argument == nullptr) return otherwise;
  const bool is_real = argument->kind == ArgumentKind::kReal || argument->kind == ArgumentKind::kBool;
  return is_real ? argument->real : static_cast<double>(integer(name));
}

std::string AtenNode::text(const std::string& name, const std::string& otherwise) {
  return has(name) ? get(name, ArgumentKind::kText).text : otherwise;
}

Expr AtenNode::operand(const std::string& name, const Index& index, DType dtype) {
  const pt2::Argument* argument = find(name);
  if (argument == nullptr) throw Unsupported(fmt::format("it lacks '{}'", name));
  if (argument->kind == ArgumentKind::kSize) return promote(argument->size, dtype);
  if (argument->kind != ArgumentKind::kTensor && argument->kind != ArgumentKind::kLoadedScalar)
    return real(number(name), dtype);
  return promote(builder.at(value_named(argument->text), index), dtype);
}

Expr AtenNode::operand_or(double otherwise, const std::string& name, const Index& index, DType dtype) {
  return has(name) ? operand(name, index, dtype) : real(otherwise, dtype);
}

DType AtenNode::common_type(const std::string& a, const std::string& b) {
  // Tensors with dimensions outrank those without, which outrank plain numbers, within one category.
  const auto ranked = [&](const std::string& name) -> std::pair<int, DType> {
    if (is_tensor(name)) return {builder.rank(tensor(name)) > 0 ? 2 : 1, builder.dtype(tensor(name))};
    const ArgumentKind kind = has(name) ? find(name)->kind : ArgumentKind::kNone;
    return {0, kind == ArgumentKind::kBool   ? DType::kBool
               : kind == ArgumentKind::kSize ? DType::kI64
                                             : DType::kF32};
  };
  const auto [lesser, greater] = std::minmax({ranked(a), ranked(b)});
  if (lesser.first == greater.first) return promoted(lesser.second, greater.second);
  return category_of(lesser.second) > category_of(greater.second) ? lesser.second : greater.second;
}

const pt2::TensorType& AtenNode::result_type(size_t result) const {
  if (result >= result_count() || operation_.results[result].kind != ArgumentKind::kTensor)
    throw Unsupported("its result is not a tensor");
  return program_.tensors.at(operation_.results[result].text);
}

ValueId AtenNode::as_result(ValueId value, size_t result) {
  if (builder.dtype(value) != dtype(result)) {
    value = builder.map(builder.shape(value), dtype(result),
                        [&](const Index& index) { return builder.at(value, index); });
  }
  return reshaped(builder, value, shape(result));
}

void define(Lowerings& table, std::string_view names, const std::function<ValueId(AtenNode&)>& lower) {
  for (const std::string& name : split(names, ' '))
    table[name] = [lower](AtenNode& node) { return std::vector{lower(node)}; };
}

const std::vector<LoweringFamily>& lowering_families() {
  static const std::vector<LoweringFamily> families = {
      {"Elementwise work, casts and factories", add_elementwise_lowerings},
      {"Views and copies", add_movement_lowerings},
      {"Gathers, scatters and sorting", add_indexing_lowerings},
      {"Reductions and scans", add_reduction_lowerings},
      {"Matmul, convolution, pooling and norms", add_layer_lowerings}};
  return families;
}

const Lowerings& aten_lowerings() {
  static const Lowerings table = [] {
    Lowerings all;
    for (const LoweringFamily& family : lowering_families()) family.add_to(all);
    return all;
  }();
  return table;
}

}  // namespace fusewright
